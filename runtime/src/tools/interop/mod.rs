//! Exchanges arrays with other libraries. Each module is behind the feature of its name, apart from `tensor`, which
//! DLPack and `.npy` files share.

#[cfg(feature = "dlpack")]
mod dlpack;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "python")]
pub mod python;
#[cfg(feature = "raw")]
mod raw;
#[cfg(any(feature = "dlpack", feature = "npy"))]
mod tensor;

#[cfg(feature = "dlpack")]
pub use self::dlpack::DlpackAbi;
#[cfg(feature = "npy")]
pub use self::npy::Npz;
#[cfg(feature = "raw")]
pub use self::raw::RawArray;
