//! Interprets a kernel on the arguments of a `// run` line, such as `@x = [3, 1, 2]; @m = 2 by 3; $13 = 5`.

use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::text::parse_constant;
use quadrille_ir::{BufferData, Const, KernelIr, Scalar, Storage};

/// An array's address is its number times this, so that an access past its end cannot reach another.
const SPACING: u64 = 1 << 40;

/// The length of the shadow and of the bins, if a kernel needs them.
const LENT_WORDS: usize = 256;

struct Array {
    name: String,
    ty: Scalar,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Memory {
    arrays: Vec<Array>,
    /// Whether something has been accessed outside every array. Such an access is given `spare`.
    has_strayed: bool,
    spare: [u8; 8],
}

impl Arrays for Memory {
    fn bytes(&mut self, address: u64, len: usize) -> &[u8] {
        self.bytes_mut(address, len)
    }

    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8] {
        let array = self.arrays.get_mut(((address / SPACING) as usize).wrapping_sub(1));
        let bytes = array.and_then(|array| array.bytes.get_mut((address % SPACING) as usize..)?.get_mut(..len));
        self.has_strayed |= bytes.is_none();
        bytes.unwrap_or(&mut self.spare[..len])
    }
}

/// Returns the shape and the scalars of an array. `[3, 1, 2]` lists the scalars. `2 by 3` is a shape, and then the
/// scalars count up from 1 in the order of memory.
fn contents(data: &BufferData, text: &str) -> Option<(Vec<u64>, Vec<Const>)> {
    let Storage::Array { layout, element, .. } = &data.storage else { return None };
    let per_element = element / data.ty.bytes();
    if let Some(list) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        let scalars: Vec<Const> =
            items.map(|item| parse_constant(&format!("{item}{}", data.ty))).collect::<Option<_>>()?;
        return Some((vec![scalars.len() as u64 / per_element], scalars));
    }
    let shape: Vec<u64> = text.split("by").map(|extent| extent.trim().parse().ok()).collect::<Option<_>>()?;
    let count = layout.room(shape.iter().product()) * per_element;
    Some((shape, (1..=count).map(|number| Const::int(data.ty, number.into())).collect()))
}

/// Carries out one `name = value` of a `// run` line.
fn set(kernel: &KernelIr, argument: &str, launch_params: &mut [u64], memory: &mut Memory) -> Option<()> {
    let (name, value) = argument.split_once(" = ")?;
    if let Some(number) = name.strip_prefix('$') {
        *launch_params.get_mut(number.parse::<usize>().ok()?)? = parse_constant(value)?.bits();
        return Some(());
    }
    let (_, data) = kernel.module.buffers().find(|(_, data)| Some(&*data.name) == name.strip_prefix('@'))?;
    let (shape, scalars) = contents(data, value)?;
    let bytes =
        scalars.iter().flat_map(|scalar| scalar.bits().to_le_bytes().into_iter().take(data.ty.bytes() as usize));
    memory.arrays.push(Array { name: name.to_owned(), ty: data.ty, bytes: bytes.collect() });
    *launch_params.get_mut(data.base()?.index())? = memory.arrays.len() as u64 * SPACING;
    for (axis, launch_param) in data.shape_params().enumerate() {
        *launch_params.get_mut(launch_param.index())? = *shape.get(axis)?;
    }
    Some(())
}

fn show(array: &Array) -> String {
    let scalar = |bytes: &[u8]| {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let text = Const::from_bits(array.ty, bits).to_string();
        text.trim_end_matches(&array.ty.to_string()).to_owned()
    };
    let scalars: Vec<String> = array.bytes.chunks(array.ty.bytes() as usize).map(scalar).collect();
    format!("{} = [{}]", array.name, scalars.join(", "))
}

/// Returns what the kernel leaves in the arrays that it changes, or the message of its fault.
pub fn interpret(kernel: &KernelIr, arguments: &str) -> Result<String, String> {
    let interpreter = Interpreter::new(kernel.clone(), false);
    let mut launch_params = vec![0; interpreter.launch_params()];
    let mut memory = Memory::default();
    let (arguments, lent_word) = arguments.split_once("; lent = ").unwrap_or((arguments, "0"));
    for argument in arguments.split(';').map(str::trim).filter(|argument| !argument.is_empty()) {
        set(kernel, argument, &mut launch_params, &mut memory).ok_or_else(|| format!("`{argument}` cannot be read"))?;
    }
    let named = memory.arrays.len();
    for lent in [kernel.module.shadow, kernel.module.bins].into_iter().flatten().map(|own| kernel.module.buffer(own)) {
        set(
            kernel,
            &format!("@{} = [{}]", lent.name, format!("{lent_word},").repeat(LENT_WORDS)),
            &mut launch_params,
            &mut memory,
        );
    }
    let initial: Vec<String> = memory.arrays.iter().map(show).collect();
    let outcome = interpreter.run(&mut launch_params, &mut memory);
    if memory.has_strayed {
        return Err(format!("`run{arguments}` accesses memory outside its arrays"));
    }
    let changed: Vec<String> =
        memory.arrays[..named].iter().map(show).filter(|array| !initial.contains(array)).collect();
    Ok(match outcome {
        // A fault leaves the arrays unspecified.
        Err(finding) => format!("a fault: {}", finding.message),
        Ok(()) if changed.is_empty() => "no change".to_owned(),
        Ok(()) => changed.join("; "),
    })
}
