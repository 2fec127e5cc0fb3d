//! Describes what a kernel was specialised on, so that an error can say how a call differs from those in a pack.

use std::collections::{BTreeMap, BTreeSet};

use quadrille_ir::Type;
use quadrille_ir::source::Argument;
use serde::{Deserialize, Serialize};

use crate::compile::{Platform, Request};

/// A description of each argument and each option of the device, by its name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Signature {
    parts: BTreeMap<String, String>,
    /// Whether differentiation has made the code, which then has no arguments to describe.
    pub is_derived: bool,
}

fn type_name(ty: &Type) -> String {
    let scalars =
        || ty.scalars().first().map_or(String::new(), |first| format!(" of {} {}", ty.scalar_count(), first.0));
    match ty {
        Type::Scalar(scalar) => scalar.to_string(),
        Type::Array(item, len) => format!("[{}; {len}]", type_name(item)),
        Type::Tuple(_, Some(record)) => format!("{}{}", record.name, scalars()),
        Type::Tuple(fields, None) => format!("({})", fields.iter().map(type_name).collect::<Vec<_>>().join(", ")),
    }
}

impl Signature {
    pub fn of(request: &Request, platform: &Platform) -> Self {
        let options = platform.cpu_options;
        let own = [
            ("simd=", format!("{:?}", options.simd).to_lowercase()),
            ("lanes=", options.vector_bits.map_or("not given".to_owned(), |bits| (bits / 32).to_string())),
            ("deterministic=", if platform.is_deterministic && platform.is_gpu() { "on" } else { "off" }.to_owned()),
        ];
        let parts = own.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let mut this = Self { parts, is_derived: request.derived.is_some() };
        let names = request.kernel.params.iter().chain(&["the result"]).filter(|_| request.derived.is_none());
        names.zip(&request.arguments).for_each(|(&name, argument)| this.add(name.to_owned(), argument));
        this
    }

    fn add(&mut self, path: String, argument: &Argument) {
        let description = match argument {
            Argument::Value(ty) | Argument::Field(ty) => format!("of type {}", type_name(ty)),
            Argument::Constant(_, scalars) => scalars.iter().map(|own| own.to_string()).collect::<Vec<_>>().join(", "),
            Argument::Array(ty, layout) => {
                let planar = if layout.planar { "a planar" } else { "an" };
                format!("{planar} array of {} with the axis order {:?}", type_name(ty), layout.order)
            }
            Argument::Ref(inner) => return self.add(path, inner),
            Argument::Record(record, fields) if record.is_enum => {
                return fields.last().into_iter().for_each(|inner| self.add(path.clone(), inner));
            }
            Argument::Record(record, fields) => {
                let names = record.variants[0].fields.iter();
                names.zip(fields).for_each(|(name, field)| self.add(format!("{path}.{name}"), field));
                format!("a `{}`", record.name)
            }
            Argument::List(items) => {
                items.iter().enumerate().for_each(|(k, item)| self.add(format!("{path}[{k}]"), item));
                format!("a list of {}", items.len())
            }
            Argument::Absent => "`None`".to_owned(),
        };
        self.parts.insert(path, description);
    }

    /// Returns a sentence for each way in which this call differs from one that is `packed`.
    pub fn differences(&self, packed: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.parts.keys().chain(packed.parts.keys()).collect();
        let difference = |name: &String| {
            let [own, other] = [self, packed].map(|side| side.parts.get(name).map_or("missing", String::as_str));
            (own != other).then(|| format!("`{name}` is {own} here, and {other} in the pack"))
        };
        names.into_iter().filter_map(difference).collect()
    }
}
