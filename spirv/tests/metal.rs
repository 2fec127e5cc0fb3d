//! Translates the examples' modules to Metal's language, as MoltenVK does. No Metal compiler reads the result, so this shows only that
//! SPIRV-Cross knows every instruction. `scripts/test-vulkan` dumps the modules, and runs this.

use spirv_cross2::compile::CompilableTarget;
use spirv_cross2::compile::msl::MslVersion;
use spirv_cross2::targets::Msl;
use spirv_cross2::{Compiler, Module};

#[test]
#[ignore = "needs the dumped modules"]
fn the_examples_translate_to_metal() {
    let folder = std::env::var_os("EXAMPLE_DUMPS").expect("EXAMPLE_DUMPS is set");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let modules: Vec<_> = files.filter(|path| path.extension().is_some_and(|own| own == "spv")).collect();
    assert!(modules.len() > 20);
    let mut options = Msl::options();
    options.version = MslVersion::new(3, 2, 0);
    for path in modules {
        let bytes = std::fs::read(&path).unwrap();
        let words: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let translated = Compiler::<Msl>::new(Module::from_words(&words)).and_then(|own| own.compile(&options));
        let text = translated.unwrap_or_else(|error| panic!("{}: {error}", path.display())).to_string();
        let has_no_place = ["double", "unimplemented"].into_iter().find(|word| text.contains(word));
        assert!(text.contains("kernel void main0") && has_no_place.is_none(), "{}: {has_no_place:?}", path.display());
    }
}
