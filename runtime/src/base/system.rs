//! Asks the operating system how much memory the machine has, for `memory=20%` and to refuse hopeless allocations.

/// Returns the size that Linux reports under `key` in `/proc/meminfo`.
pub(crate) fn system_bytes(key: &str) -> Option<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
        .map(|kib| kib << 10)
}

/// Returns the size of the machine's memory, or the limit of the process's container if that is less.
pub(crate) fn physical_bytes() -> Option<usize> {
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    system_bytes("MemTotal:").map(|bytes| bytes.min(container.unwrap_or(usize::MAX)))
}

/// Returns the cores that this process may use, but no more than its share if so many `processes` divide the machine.
pub(crate) fn cores_for_one_of(processes: usize) -> usize {
    let own = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: the call has no conditions.
    let all = usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(own);
    own.min(all / processes).max(1)
}
