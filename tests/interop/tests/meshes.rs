//! OBJ and STL files load alike however a tool has written them, and a damaged one names its fault.

use quadrille::geometry::{Mesh, Triangles};
use quadrille::prelude::*;

const SQUARE: &str = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3\nf 1 3 4\n";
const FACETS: [[[f32; 3]; 3]; 2] =
    [[[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [1.0, 1.0, 0.0]], [[0.0, 0.0, 0.0], [1.0, 1.0, 0.0], [0.0, 1.0, 0.0]]];

fn load(name: &str, bytes: impl AsRef<[u8]>) -> quadrille::Result<Triangles> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Triangles::load(folder.path().join(name))
}

fn stl_text(facets: &[[[f32; 3]; 3]]) -> String {
    let facet = |corners: &[[f32; 3]; 3]| {
        let vertices = corners.map(|[x, y, z]| format!("    vertex {x:e} {y:e} {z:e}\n")).concat();
        format!("facet normal 0 0 1\n  outer loop\n{vertices}  endloop\nendfacet\n")
    };
    format!("solid square\n{}endsolid square\n", facets.iter().map(facet).collect::<String>())
}

fn stl_binary(title: &str) -> Vec<u8> {
    let facet = |corners: [[f32; 3]; 3]| {
        [vec![0; 12], corners.as_flattened().iter().flat_map(|x| x.to_le_bytes()).collect(), vec![0; 2]].concat()
    };
    [format!("{title:80}").into_bytes(), 2u32.to_le_bytes().into(), FACETS.map(facet).concat()].concat()
}

/// Returns the ways in which editors and tools save a text.
fn savings(text: &str) -> [Vec<u8>; 6] {
    [
        text.into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{}", text.replace(' ', "\t").trim_end()).into(),
        text.replace('\n', "  \n\n").into(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ]
}

#[test]
fn every_spelling_gives_the_same_triangles() {
    let square = load("a.obj", SQUARE).unwrap();
    assert_eq!((square.vertices[2], &square.faces[..]), (vec3(1.0, 1.0, 0.0), &[[0, 1, 2], [0, 2, 3]][..]));
    let exported = "# Made by a tool\nmtllib gone.mtl\no one\nv 0 0 0 1\nv 1 0 0 0.5 0.5 0.5\nv 1.0e0 +1 0 # a corner\nvt 0.5\nvn nan nan nan\n\
                    usemtl gone\ns off\nf 1/1/1 2//1 -1/1\ng two\nv 0 1 0\nl 1 2\nf -4 \\\n -2 -1\n";
    for bytes in [SQUARE, exported, &SQUARE.replace("f 1 2 3\nf 1 3 4", "f 1 2 3 4")].into_iter().flat_map(savings) {
        assert_eq!(load("a.OBJ", bytes).unwrap(), square);
    }
    assert_eq!(load("a.obj", [b"# Caf\xe9\n", SQUARE.as_bytes()].concat()).unwrap(), square);

    let text = stl_text(&FACETS);
    let two_solids = stl_text(&FACETS[..1]) + &stl_text(&FACETS[1..]);
    let texts = [
        text.to_uppercase(),
        text.replace(" square", ""),
        text.replace("0 0 1\n", "nan -nan(ind) 1\n"),
        two_solids,
        text,
    ];
    for bytes in texts.iter().flat_map(|text| savings(text)).chain(["", "solid by a tool\n"].map(stl_binary)) {
        assert_eq!(load("a.stl", bytes).unwrap(), square);
    }
}

#[test]
fn a_polygon_that_is_not_convex_keeps_its_area_and_its_side() {
    let arrow = load("a.obj", "v 9 9 9\nv 0 0 0\nv 1 0 1\nv 2 0 0\nv 1 0 3\nf 2 3 4 5").unwrap();
    let normal = |face: &[u32; 3]| {
        let [a, b, c] = face.map(|index| arrow.vertices[index as usize]);
        (b - a).cross(c - a)
    };
    assert_eq!(arrow.faces.iter().map(normal).collect::<Vec<_>>(), [Vec3::NEG_Y * 2.0; 2]);
}

#[test]
fn a_damaged_file_names_its_fault() {
    let text = stl_text(&FACETS);
    let cases: [(&str, Vec<u8>, &str); 12] = [
        ("a.obj", SQUARE.replace("1 3 4", "1 3 5").into(), "the face on line 6 has a vertex that does not exist"),
        ("a.obj", SQUARE.replace("1 2 3", "0 2 -9").into(), "the face on line 5 has a vertex that does not exist"),
        ("a.obj", SQUARE.replace("1 1 0", "1 1,5 0").into(), "line 3 has something that is not a number"),
        ("a.obj", SQUARE.replace("1 3 4", "1 3").into(), "the face on line 6 has fewer than 3 vertices"),
        ("a.obj", SQUARE.replace("1 1 0", "1 nan 0").into(), "vertex 3 is"),
        ("a.obj", stl_binary(""), "it has no triangles"),
        ("a.obj", Vec::new(), "it has no triangles"),
        ("a.stl", stl_binary("solid")[..150].into(), "counts 2 triangles, but it has the bytes of 1"),
        ("a.stl", text[..text.len() - 30].into(), "cut short"),
        ("a.stl", text.replacen("vertex", "vortex", 1).into(), "vortex"),
        ("a.stl", Vec::new(), "too short"),
        ("a.ply", SQUARE.into(), "must end in `.obj` or `.stl`"),
    ];
    for (name, bytes, cause) in cases {
        let message = load(name, bytes).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    assert!(
        Mesh::load(&Device::open("cpu").unwrap(), "missing.obj")
            .unwrap_err()
            .to_string()
            .contains("`missing.obj`: No such file")
    );
}

#[test]
fn no_change_of_a_byte_panics() {
    for (name, bytes) in
        [("a.obj", SQUARE.as_bytes().to_vec()), ("a.stl", stl_text(&FACETS).into_bytes()), ("a.stl", stl_binary(""))]
    {
        for (at, byte) in (0..bytes.len()).flat_map(|at| [0, b'-', b'/', b'\\', b'9', 0xFF].map(|byte| (at, byte))) {
            let mut changed = bytes.clone();
            changed[at] = byte;
            if let Ok(Triangles { vertices, faces, .. }) = load(name, changed) {
                assert!(faces.as_flattened().iter().all(|&index| (index as usize) < vertices.len()));
            }
        }
    }
}
