//! Parses device specs, the strings such as `cpu,threads=1,shared=48K` that name a device and its options.

use quadrille_ir::schedule::Simd;

use crate::base::{Error, Result};

/// How error messages describe a valid size.
pub(crate) const A_SIZE: &str = "a number of bytes, or of K, M or G";
const MAX_THREADS: usize = 4096;
const SIMD: [(&str, Simd); 4] =
    [("auto", Simd::Auto), ("off", Simd::Off), ("threads", Simd::Threads), ("blocks", Simd::Blocks)];

/// A parsed spec. `Device::open` documents the options. The caller decides what the name means.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spec {
    /// The part before any `:`, in lower case.
    pub name: String,
    /// The part after the `:`, such as the number of a GPU.
    pub selector: Option<String>,
    pub threads: Option<usize>,
    pub shared: Option<usize>,
    pub simd: Option<Simd>,
    pub lanes: Option<usize>,
    pub nan: Option<bool>,
    pub compile: Option<bool>,
    pub deterministic: Option<bool>,
    pub wide_indices: Option<bool>,
    pub memory: Option<Cap>,
    pub kernels: Option<usize>,
    /// Whether a Vulkan device is to do without its optional features.
    pub is_basic: Option<bool>,
    /// Whether a software driver will not do. No text sets it.
    pub needs_hardware: bool,
    /// The processes that share this machine, if the device is for one of them. No text sets it.
    pub neighbourhood: Option<Neighbourhood>,
}

/// The place of a process among the ranks that run on one machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Neighbourhood {
    pub rank: usize,
    pub ranks: usize,
}

/// The limit that `memory=` sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cap {
    Bytes(usize),
    Percent(f64),
}

impl Cap {
    fn parse(text: &str) -> Option<Self> {
        let Some(number) = text.strip_suffix('%') else { return size(text).map(Self::Bytes) };
        number.parse().ok().filter(|&percent| percent > 0.0 && percent <= 100.0).map(Self::Percent)
    }

    /// Returns the limit in bytes. `total_bytes` gives the size of the device's memory, if that is known.
    pub fn bytes(self, device: &str, total_bytes: impl FnOnce() -> Option<usize>) -> Result<usize> {
        let unknown = || Error::invalid(format!("the size of {device}'s memory is not known: give `memory=` in bytes"));
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Percent(percent) => {
                total_bytes().map(|total| (total as f64 * percent / 100.0) as usize).ok_or_else(unknown)
            }
        }
    }
}

/// Returns `text` in lower case and without white space.
pub(crate) fn plain(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

impl Spec {
    /// Parses a spec. It fails if an option is unknown, repeated, or has an invalid value.
    pub fn parse(text: &str) -> Result<Self> {
        let plain = plain(text);
        let mut parts = plain.split(',');
        let first = parts.next().unwrap_or_default();
        let (name, selector) =
            first.split_once(':').map_or((first, None), |(name, selector)| (name, Some(selector.to_owned())));
        let mut spec = Self { name: name.to_owned(), selector, ..Self::default() };
        for option in parts.filter(|option| !option.is_empty()) {
            spec.set(option)
                .map_err(|problem| Error::invalid(format!("in the device `{}`, {problem}", text.trim())))?;
        }
        Ok(spec)
    }

    /// Sets one option, which has the form `key=value`.
    fn set(&mut self, option: &str) -> Result<(), String> {
        let (key, value) = option.split_once('=').unwrap_or((option, ""));
        let needs = |what: &str| format!("`{key}` needs {what}, not `{value}`");
        let repeated = match key {
            "threads" => {
                let threads = value.parse().ok().filter(|threads| (1..=MAX_THREADS).contains(threads));
                self.threads
                    .replace(threads.ok_or_else(|| needs(&format!("a number from 1 to {MAX_THREADS}")))?)
                    .is_some()
            }
            "shared" => {
                self.shared.replace(size(value).ok_or_else(|| needs(&format!("{A_SIZE}, such as `48K`")))?).is_some()
            }
            "memory" => {
                let invalid = || needs(&format!("{A_SIZE}, or a share up to 100%, such as `2G` or `20%`"));
                self.memory.replace(Cap::parse(value).ok_or_else(invalid)?).is_some()
            }
            "kernels" => {
                let count = value.parse().ok().filter(|&count| count > 0);
                self.kernels.replace(count.ok_or_else(|| needs("a number from 1 up"))?).is_some()
            }
            "simd" => {
                let choice = SIMD.iter().find(|choice| choice.0 == value);
                self.simd.replace(choice.ok_or_else(|| needs("`auto`, `off`, `threads` or `blocks`"))?.1).is_some()
            }
            "lanes" => {
                let lanes = value.parse().ok().filter(|lanes| [4, 8, 16].contains(lanes));
                self.lanes.replace(lanes.ok_or_else(|| needs("4, 8 or 16"))?).is_some()
            }
            "nan" | "compile" | "deterministic" => {
                let choice = [("on", true), ("off", false)].into_iter().find(|choice| choice.0 == value);
                let switch = match key {
                    "nan" => &mut self.nan,
                    "compile" => &mut self.compile,
                    _ => &mut self.deterministic,
                };
                switch.replace(choice.ok_or_else(|| needs("`on` or `off`"))?.1).is_some()
            }
            "indices" => {
                let choice = [("64", true), ("auto", false)].into_iter().find(|choice| choice.0 == value);
                self.wide_indices.replace(choice.ok_or_else(|| needs("`auto` or `64`"))?.1).is_some()
            }
            "features" => {
                let choice = [("basic", true), ("all", false)].into_iter().find(|choice| choice.0 == value);
                self.is_basic.replace(choice.ok_or_else(|| needs("`all` or `basic`"))?.1).is_some()
            }
            _ => {
                return Err(format!(
                    "`{key}` is not an option: the choices are `threads`, `shared`, `memory`, `kernels`, `simd`, `lanes`, \
                     `indices`, `deterministic`, `features`, `nan` and `compile`"
                ));
            }
        };
        if repeated { Err(format!("`{key}` is given twice")) } else { Ok(()) }
    }

    /// Refuses the options that belong to another kind of device.
    pub fn check_options(&self) -> Result<()> {
        let options = [
            ("threads", "cpu", self.threads.is_some()),
            ("simd", "cpu", self.simd.is_some()),
            ("lanes", "cpu", self.lanes.is_some()),
            ("features", "vulkan", self.is_basic.is_some()),
            ("nan", "check", self.nan.is_some()),
            ("compile", "check", self.compile.is_some()),
        ];
        match options.into_iter().find(|&(_, owner, given)| given && owner != self.name) {
            Some((key, owner, _)) => {
                Err(Error::invalid(format!("`{key}` is an option of `{owner}`, not of `{}`", self.name)))
            }
            None => Ok(()),
        }
    }
}

/// Parses a size such as `4096`, `48k` or `1.5gb`, which must be in lower case. Returns it in bytes.
pub(crate) fn size(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
    let power = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        _ => return None,
    };
    let bytes = digits.parse::<f64>().ok()? * f64::from(1 << (10 * power));
    // Below this bound every whole number is exact. Only a larger unit can have a fraction.
    (bytes < 2f64.powi(53) && (power > 0 || bytes.fract() == 0.0)).then_some(bytes as usize)
}
