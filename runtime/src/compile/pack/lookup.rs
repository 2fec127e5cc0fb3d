//! Finds the code for a call in a pack.
//!
//! A kernel can have several entries, as [`Packer`](super::Packer) explains. The one that assumes most about the call wins,
//! among those whose assumptions hold.

use quadrille_ir::Outlook;
use quadrille_ir::lower::Lowered;
use quadrille_ir::schedule::Measures;
use quadrille_targets::{GpuTarget, Target};

use super::format::Label;
use super::signature::Signature;
use super::{Pack, how_to_add};
use crate::base::{Error, Result};
use crate::compile::cache::Key;
use crate::compile::entries::Product;
use crate::compile::{Platform, Request};

/// The most differences that an error lists.
const MOST_DIFFERENCES: usize = 8;

/// Returns the key of a kernel's entries. It leaves out `memory=`, which can depend on the machine.
pub(super) fn key_of(lowered: &Lowered, platform: &Platform) -> [u8; 32] {
    Key::new((platform.target.name(), platform.cpu_options.simd, platform.cpu_options.vector_bits, lowered)).bytes()
}

pub(super) fn key_of_builtins(target: GpuTarget) -> [u8; 32] {
    Key::new(target.name).bytes()
}

/// Returns the outlook of code that suits every launch.
pub(super) fn any_launch(platform: &Platform) -> Outlook {
    let has_narrow_atomics = platform.has_narrow_atomics();
    Outlook { is_small: false, is_cautious: true, is_aligned: false, is_gpu: platform.is_gpu(), has_narrow_atomics }
}

/// Returns the code for a request from the platform's pack.
pub(in crate::compile) fn find(request: &Request, lowered: &Lowered, platform: &Platform) -> Result<Product> {
    let lacks = |problem: String| Error::NotInPack {
        kernel: lowered.name.clone(),
        message: format!(
            "kernel `{}` has no code: {problem}\n  --> {}\n{}",
            lowered.name,
            lowered.location,
            how_to_add(platform.target)
        ),
    };
    let Some(pack) = &platform.pack else {
        return Err(lacks(
            "this program has no JIT, and has not been given a pack by `embed_pack!`, `load_pack` or `QUADRILLE_PACK`"
                .to_owned(),
        ));
    };
    let entries = pack.entries.get(&key_of(lowered, platform)).map_or(&[][..], Vec::as_slice);
    for outlook in [request.outlook(platform), any_launch(platform)] {
        let own = entries.iter().filter(|entry| entry.0.outlook == outlook);
        let decoded = own.filter_map(|(label, body)| Some((&label.measures, Product::decode(body)?)));
        let suited = decoded.filter(|(measures, product)| {
            let wanted = product.ruler.as_ref().map_or_else(Vec::new, |ruler| request.measure(ruler, platform));
            measures.iter().zip(wanted).all(|(&own, wanted)| own == wanted || own == Measures::UNKNOWN)
        });
        let known = |measures: &[u64]| measures.iter().filter(|&&own| own != Measures::UNKNOWN).count();
        if let Some((_, product)) = suited.max_by_key(|(measures, _)| known(measures)) {
            return Ok(product);
        }
        tracing::info!(kernel = lowered.name, "the pack has no code that is tuned to these arrays");
    }
    Err(lacks(pack.why_not(request, lowered, platform)))
}

impl Pack {
    /// Returns the code of the runtime's own kernels.
    pub fn builtins(&self, target: GpuTarget) -> Option<Vec<u8>> {
        self.entries.get(&key_of_builtins(target)).map(|entries| entries[0].1.to_vec())
    }

    fn why_not(&self, request: &Request, lowered: &Lowered, platform: &Platform) -> String {
        let target: Target = platform.target;
        if !self.targets().contains(&target) {
            return self.lacks(target);
        }
        let signature = Signature::of(request, platform);
        let is_namesake =
            |label: &&Label| label.kernel == lowered.name && label.signature.is_derived == signature.is_derived;
        let nearest = |target: Target| {
            let namesakes = self.labels().filter(is_namesake).filter(|label| label.target == target.name());
            namesakes.map(|label| signature.differences(&label.signature)).min_by_key(|all| (all.len(), all.clone()))
        };
        let pack = format!("the pack `{}`", self.name);
        let has_call = |&target: &Target| nearest(target).is_some_and(|all| all.is_empty());
        if let Some(other) = self.targets().into_iter().rfind(has_call).filter(|_| !has_call(&target)) {
            return format!(
                "{pack} has this call for {}, but not for {}, which this device uses",
                other.name(),
                target.name()
            );
        }
        match nearest(target) {
            None => format!("{pack} does not have it for {}", target.name()),
            Some(all) if all.is_empty() && signature.is_derived => format!(
                "{pack} has other derivatives under that name. It was made with other watched arrays, another kind of tape \
                 or other specialisations, or it is stale"
            ),
            Some(all) if all.is_empty() => format!(
                "{pack} has other code under that name, so the pack is stale, or was made with other generic arguments or \
                 another cargo profile"
            ),
            Some(all) => {
                let listed = &all[..all.len().min(MOST_DIFFERENCES)];
                format!("{pack} has only other specialisations of it\n  {}", listed.join("\n  "))
            }
        }
    }
}
