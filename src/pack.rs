//! Defines `embed_pack!`.

/// Builds a pack of compiled kernels into the program, and makes the devices that are opened from now on run from it. It takes
/// a path as `include_bytes!` does, and returns what [`load_pack`](crate::load_pack) returns.
///
/// With the feature `jit` it does nothing, and the file need not exist. So the same source builds both ways:
///
/// ```
/// quadrille::embed_pack!("../kernels.qpack")?;
/// let device = quadrille::Device::from_env()?;
/// # Ok::<(), quadrille::Error>(())
/// ```
#[macro_export]
macro_rules! embed_pack {
    ($path:expr $(,)?) => {
        $crate::__private::embed_pack($path, $crate::__bytes_of_pack!($path))
    };
}

#[doc(hidden)]
#[cfg(feature = "jit")]
#[macro_export]
macro_rules! __bytes_of_pack {
    ($path:expr) => {
        &[]
    };
}

#[doc(hidden)]
#[cfg(not(feature = "jit"))]
#[macro_export]
macro_rules! __bytes_of_pack {
    ($path:expr) => {
        ::core::include_bytes!($path)
    };
}
