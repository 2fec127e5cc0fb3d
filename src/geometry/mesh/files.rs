//! Reads triangles from OBJ and STL files. The crates that parse them are strict, so this first leaves out what a mesh has no
//! use for, which is where the tools that write such files differ.

use std::io::Cursor;
use std::path::Path;

use quadrille_runtime::invalid_input;

use super::Mesh;
use crate::Result;
use crate::prelude::*;

/// The bytes of a binary STL file before its count, before its first triangle, and for each triangle.
const STL_TITLE: usize = 80;
const STL_HEADER: usize = 84;
const STL_TRIANGLE: usize = 50;

/// The triangles of a file, on the host. This needs the cargo feature `mesh-files`.
///
/// All the objects of a file become one list. Normals, texture coordinates, colours and materials are left out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Triangles {
    /// Those of an OBJ file are in the order of the file. In an STL file, equal corners become one vertex.
    pub vertices: Vec<Vec3>,
    /// The indices of each triangle's vertices. A polygon, convex or not, becomes several triangles.
    pub faces: Vec<[u32; 3]>,
}

impl Triangles {
    /// Reads a file whose name ends in `.obj` or `.stl`. An STL file can be binary or text.
    ///
    /// # Errors
    /// If it cannot be read, is damaged, or has no triangle. The error names the file and the cause.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let parse = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "obj" => Ok(parse_obj as fn(&[u8]) -> _),
            Some(extension) if extension == "stl" => Ok(parse_stl as fn(&[u8]) -> _),
            _ => Err("its name must end in `.obj` or `.stl`".to_owned()),
        };
        let loaded = parse
            .and_then(|parse| parse(&std::fs::read(path).map_err(|error| error.to_string())?))
            .and_then(Self::checked);
        loaded.map_err(|problem| invalid_input(format!("cannot load the mesh `{}`: {problem}", path.display())))
    }

    fn checked(self) -> Result<Self, String> {
        match self.vertices.iter().position(|vertex| !vertex.is_finite()) {
            _ if self.faces.is_empty() => Err("it has no triangles".to_owned()),
            Some(at) => Err(format!("vertex {} is {}, which is not finite", at + 1, self.vertices[at])),
            None => Ok(self),
        }
    }
}

impl Mesh {
    /// Builds a mesh from an OBJ or STL file. This needs the cargo feature `mesh-files`.
    ///
    /// # Errors
    /// As [`Triangles::load`] and [`Mesh::new`].
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        let Triangles { vertices, faces } = Triangles::load(path)?;
        Self::new(
            device,
            &Array::from_slice(device, [vertices.len()], &vertices)?,
            &Array::from_slice(device, [faces.len()], &faces)?,
        )
    }
}

fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

fn parse_obj(bytes: &[u8]) -> Result<Triangles, String> {
    let text = text_of(bytes);
    // Each statement that matters, with the number of the line that it ends on.
    let mut statements = Vec::new();
    let mut words = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        words.extend(line.trim_end_matches('\\').split_whitespace());
        if line.ends_with('\\') && matches!(words.first(), Some(&"v" | &"f")) {
            continue;
        }
        match std::mem::take(&mut words)[..] {
            // The parser numbers the vertices as faces use them, so each gets a face of its own at once.
            ["v", x, y, z, ..] => statements.push((number, format!("v {x} {y} {z}\nf -1\n"))),
            ["f", ref corners @ ..] if corners.len() >= 3 => {
                let indices: Vec<&str> = corners
                    .iter()
                    .map(|corner| corner.split('/').next().filter(|own| !own.is_empty()).unwrap_or("?"))
                    .collect();
                statements.push((number, format!("f {}\n", indices.join(" "))));
            }
            ["v", ..] => return Err(format!("the vertex on line {number} has fewer than 3 coordinates")),
            ["f", ..] => return Err(format!("the face on line {number} has fewer than 3 vertices")),
            _ => {}
        }
    }
    if !words.is_empty() {
        return Err("it ends in the middle of a line that is continued".to_owned());
    }
    let parse = |statements: &[(usize, String)]| {
        let text: String = statements.iter().map(|own| own.1.as_str()).collect();
        tobj::load_obj_buf(&mut text.as_bytes(), &tobj::LoadOptions::default(), |_| {
            Err(tobj::LoadError::GenericFailure)
        })
    };
    let (models, _) = parse(&statements).map_err(|error| {
        let ends: Vec<usize> = (1..statements.len()).collect();
        let line = statements[ends.partition_point(|&end| parse(&statements[..end]).err() != Some(error))].0;
        match error {
            tobj::LoadError::FaceVertexOutOfBounds => {
                format!("the face on line {line} has a vertex that does not exist")
            }
            _ => format!("line {line} has something that is not a number"),
        }
    })?;
    let mesh = models.into_iter().next().map(|model| model.mesh).unwrap_or_default();
    let vertices: Vec<Vec3> = mesh.positions.chunks_exact(3).map(Vec3::from_slice).collect();
    let mut faces = Vec::new();
    let mut indices = &mesh.indices[..];
    for &corners in &mesh.face_arities {
        let polygon;
        (polygon, indices) = indices.split_at(corners as usize);
        triangulate(polygon, &vertices, &mut faces);
    }
    Ok(Triangles { vertices, faces })
}

/// Adds the triangles of a polygon to `faces`. They go round the same way as the polygon.
fn triangulate(polygon: &[u32], vertices: &[Vec3], faces: &mut Vec<[u32; 3]>) {
    let len = polygon.len();
    let corner = |k: usize| (vertices[polygon[k] as usize] - vertices[polygon[0] as usize]).cast::<f64>();
    let normal_of = |[a, b, c]: [usize; 3]| (corner(b) - corner(a)).cross(corner(c) - corner(a));
    let mut triangles: Vec<[usize; 3]> = (2..len).map(|k| [0, k - 1, k]).collect();
    let normal: DVec3 = triangles.iter().map(|&own| normal_of(own)).sum();
    // That fan is right unless one of its triangles is turned over.
    if normal.is_finite() && triangles.iter().any(|&own| normal_of(own).dot(normal) < 0.0) {
        let (across, up) = normal.normalize().any_orthonormal_pair();
        let mut indices: Vec<usize> = Vec::new();
        earcut::Earcut::new().earcut((0..len).map(|k| [corner(k).dot(across), corner(k).dot(up)]), &[], &mut indices);
        let upright =
            |&[a, b, c]: &[usize; 3]| if normal_of([a, b, c]).dot(normal) < 0.0 { [a, c, b] } else { [a, b, c] };
        triangles = indices.as_chunks().0.iter().map(upright).collect();
    }
    faces.extend(triangles.into_iter().map(|own| own.map(|k| polygon[k])));
}

fn parse_stl(bytes: &[u8]) -> Result<Triangles, String> {
    let count = bytes.get(STL_TITLE..).and_then(<[u8]>::first_chunk).map(|&count| u32::from_le_bytes(count) as usize);
    let room = bytes.len().saturating_sub(STL_HEADER) / STL_TRIANGLE;
    // The title of a binary file can start with "solid" too, so its length is what tells.
    let plain = if count == Some(room) {
        [&[0; STL_TITLE], &bytes[STL_TITLE..]].concat()
    } else {
        let text = text_of(bytes).to_ascii_lowercase();
        if !text.trim_start().starts_with("solid") || text.contains('\0') {
            let counted = |count| format!("its header counts {count} triangles, but it has the bytes of {room}");
            return Err(count.map_or("it is too short for an STL file".to_owned(), counted));
        }
        plain_stl_text(&text)?.into_bytes()
    };
    let mesh = stl_io::read_stl(&mut Cursor::new(plain)).map_err(|error| error.to_string())?;
    Ok(Triangles {
        vertices: mesh.vertices.iter().map(|vertex| Vec3::from_array(vertex.0)).collect(),
        faces: mesh.faces.iter().map(|face| face.vertices.map(|index| index as u32)).collect(),
    })
}

/// Returns the text of an STL file as one solid, with no names and no normals. Some tools write those as NaN.
fn plain_stl_text(text: &str) -> Result<String, String> {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    if !lines().next_back().is_some_and(|last| last.starts_with("endsolid")) {
        return Err("it ends before `endsolid`, so it may have been cut short".to_owned());
    }
    let facets = lines().filter(|line| !line.starts_with("solid") && !line.starts_with("endsolid"));
    let facets = facets.map(|line| if line.starts_with("facet") { "facet normal 0 0 0" } else { line });
    Ok(["solid mesh"].into_iter().chain(facets).chain(["endsolid"]).collect::<Vec<_>>().join("\n"))
}
