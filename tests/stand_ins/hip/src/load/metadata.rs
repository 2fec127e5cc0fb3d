//! The MessagePack note that tells the runtime how to launch each kernel.

use std::ops::Range;

use rmpv::Value;

use crate::config::Arch;

pub struct Metadata {
    pub name: String,
    /// The name of the descriptor.
    pub symbol: String,
    pub arguments: Vec<Range<usize>>,
    pub argument_bytes: usize,
    pub lds_bytes: usize,
    pub scratch_bytes: usize,
    pub max_threads: usize,
}

fn get<'a, T>(map: &'a Value, key: &str, convert: impl Fn(&'a Value) -> Option<T>) -> Result<T, String> {
    convert(&map[key]).ok_or_else(|| format!("the metadata has no valid `{key}`"))
}

fn number(map: &Value, key: &str) -> Result<usize, String> {
    get(map, key, |value| Some(u32::try_from(value.as_u64()?).ok()? as usize))
}

impl Metadata {
    pub fn parse(mut note: &[u8], arch: Arch) -> Result<Vec<Self>, String> {
        let root = rmpv::decode::read_value(&mut note).map_err(|error| format!("the metadata: {error}"))?;
        get(&root, "amdhsa.kernels", Value::as_array)?.iter().map(|kernel| Self::of_kernel(kernel, arch)).collect()
    }

    fn of_kernel(kernel: &Value, arch: Arch) -> Result<Self, String> {
        if number(kernel, ".wavefront_size")? != arch.lanes() {
            return Err(format!("only waves of {} are supported", arch.lanes()));
        }
        if !kernel[".reqd_workgroup_size"].is_nil() {
            return Err("`.reqd_workgroup_size` is not supported".into());
        }
        let argument_bytes = number(kernel, ".kernarg_segment_size")?;
        let argument = |argument| {
            let offset = number(argument, ".offset")?;
            let size = number(argument, ".size")?;
            match get(argument, ".value_kind", Value::as_str)? {
                _ if offset + size > argument_bytes => Err("an argument lies outside its segment".into()),
                "by_value" | "global_buffer" => Ok(offset..offset + size),
                kind => Err(format!("arguments of the kind `{kind}` are not supported")),
            }
        };
        Ok(Self {
            name: get(kernel, ".name", Value::as_str)?.into(),
            symbol: get(kernel, ".symbol", Value::as_str)?.into(),
            arguments: kernel[".args"].as_array().into_iter().flatten().map(argument).collect::<Result<_, _>>()?,
            argument_bytes,
            lds_bytes: number(kernel, ".group_segment_fixed_size")?,
            scratch_bytes: number(kernel, ".private_segment_fixed_size")?,
            max_threads: number(kernel, ".max_flat_workgroup_size")?,
        })
    }
}
