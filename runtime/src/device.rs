//! Opens devices, and keeps what is compiled for each.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use crate::backend::{Backend, Executable, Launched};
use crate::launch::sealed;
use crate::limits::Profile;
use crate::spec::Spec;
use crate::{Arguments, Error, Kernel, Launcher, Limits, Result, check, cpu, gpu};

/// A CPU or a GPU, on which arrays live and kernels run. A clone is the same device.
///
/// Each call of [`Device::open`] gives a device of its own, whose arrays no other can use.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

/// What is compiled, by the key of its [`Arguments`].
type Kernels = FxHashMap<Box<[u64]>, Arc<dyn Executable>>;

struct Inner {
    kernels: RwLock<Kernels>,
    profile: Profile,
    backend: Box<dyn Backend>,
}

impl Device {
    /// Opens `cpu`, `cuda[:N]`, `hip[:N]`, or `check[:TARGET]`, which interprets kernels under that
    /// GPU's limits and finds races and overflow. Options may follow, after commas:
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `shared=48K` | The limit of a block's shared memory. It is 1M on the CPU, and on a GPU can only be lowered |
    /// | `threads=4` | How many threads the CPU uses, instead of one for each core |
    /// | `simd=auto` | What the CPU's lanes run across: `auto`, `off`, `threads` or `blocks` |
    /// | `lanes=8` | The `f32` lanes of the CPU's vectors, 4, 8 or 16, instead of what its registers hold |
    /// | `indices=64` | Keeps indices 64 bits wide, as they are for arrays past 2 GB, even where 32 would do |
    /// | `nan=on` | On `check`, storing a NaN in an array is a fault that says where it was made |
    ///
    /// Case and spaces do not matter, and K, M and G are powers of 1024.
    ///
    /// # Errors
    /// If the spec is wrong, or the device is not there.
    pub fn open(spec: &str) -> Result<Self> {
        let parsed = Spec::parse(spec)?;
        let open = match parsed.name.as_str() {
            "cpu" => cpu::open,
            "check" => check::open,
            "cuda" => gpu::open::<gpu::Cuda>,
            "hip" => gpu::open::<gpu::Hip>,
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` is not a device: the choices are `cpu`, `cuda[:N]`, `hip[:N]` and `check[:TARGET]`",
                    spec.trim()
                )));
            }
        };
        let (profile, backend) = parsed.check_options().and_then(|()| open(&parsed))?;
        Ok(Self(Arc::new(Inner { kernels: RwLock::default(), profile, backend })))
    }

    /// Opens the device that `QUADRILLE_DEVICE` names. If that is unset or empty, it opens the
    /// first GPU that is available, or else the CPU.
    ///
    /// # Errors
    /// As [`Device::open`].
    pub fn from_env() -> Result<Self> {
        let spec = std::env::var_os("QUADRILLE_DEVICE").unwrap_or_default().to_string_lossy().into_owned();
        if spec.trim().is_empty() {
            return Self::open("cuda").or_else(|_| Self::open("hip")).or_else(|_| Self::open("cpu"));
        }
        Self::open(&spec).map_err(|error| match error {
            Error::InvalidInput { message } => Error::invalid(format!("QUADRILLE_DEVICE: {message}")),
            error => error,
        })
    }

    /// Waits for every launch so far.
    ///
    /// # Errors
    /// A fault in a launch by this thread that has not been reported yet.
    pub fn sync(&self) -> Result<()> {
        self.0.backend.sync()
    }

    /// What it allows.
    pub fn limits(&self) -> Limits {
        self.0.profile.limits
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn executable(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<Arc<dyn Executable>> {
        if let Some(known) = self.0.kernels.read().unwrap_or_else(PoisonError::into_inner).get(arguments.key()) {
            return Ok(known.clone());
        }
        let compiled = self.0.backend.compile(&arguments.request(kernel), &self.0.profile)?;
        let mut kernels = self.0.kernels.write().unwrap_or_else(PoisonError::into_inner);
        Ok(kernels.entry(arguments.key().into()).or_insert(compiled.into()).clone())
    }
}

impl Launcher for Device {}

impl sealed::Launch for Device {
    fn is_gpu(&self) -> bool {
        self.0.profile.is_gpu()
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        if !arguments.is_on(self)
            && let Some((name, owner)) = arguments.find_array(kernel, |owner| !owner.is(self))
        {
            return Err(Error::invalid(format!(
                "kernel `{}` was launched on {self}, but its array `{name}` is on another device, {owner}\n\
                 help: each `Device::open` gives a separate device; clone one to share it",
                kernel.name
            )));
        }
        loop {
            let (executable, lists) = (self.executable(kernel, arguments)?, &mut **arguments.lists);
            lists.registers.resize(executable.registers(), 0);
            // SAFETY: the key stands for the arguments' types, layouts and sizes, and the arrays are borrowed.
            if unsafe { executable.launch(&mut lists.registers, &mut lists.written) }? == Launched::Yes {
                return Ok(());
            }
            arguments.enlarge();
        }
    }
}

/// Its name, such as `cpu` or `cuda:0 (sm_86)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.profile.name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
