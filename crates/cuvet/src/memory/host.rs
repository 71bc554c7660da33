//! Whether an address is this process's ordinary memory. Asked only to explain an error.

/// The driver reserves the GPU's addresses in the process too, but without access, or mapped from its own files.
#[cfg(target_os = "linux")]
pub(super) fn is_host_memory(address: u64) -> bool {
    let holds = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let readable = fields.next()?.starts_with('r');
        Some(range.contains(&address) && readable && !fields.any(|path| path.starts_with("/dev/")))
    };
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().any(|line| holds(line) == Some(true))
}

/// The driver reserves the GPU's addresses in the process too, but does not commit them.
#[cfg(windows)]
pub(super) fn is_host_memory(address: u64) -> bool {
    /// `MEMORY_BASIC_INFORMATION` of 64-bit Windows.
    #[repr(C)]
    #[derive(Default)]
    struct Region {
        before: [u64; 4],
        state: u32,
        after: [u32; 3],
    }
    const MEM_COMMIT: u32 = 0x1000;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualQuery(address: usize, region: *mut Region, length: usize) -> usize;
    }
    let mut region = Region::default();
    // SAFETY: the struct has the length given, and any address may be asked about.
    let written = unsafe { VirtualQuery(address as usize, &mut region, size_of::<Region>()) };
    written != 0 && region.state == MEM_COMMIT
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn is_host_memory(_address: u64) -> bool {
    false
}
