use cuvet_image::Version;

use crate::Finding;

crate::rule! {
    /// The driver has no export table with the UUID asked for.
    ///
    /// `cuGetExportTable` and `cudaGetExportTable` take a 16-byte UUID, not a version number. The tables are
    /// private interfaces between NVIDIA's libraries and its driver, and an unknown UUID gives "invalid
    /// argument" (1).
    ///
    /// If one of NVIDIA's libraries asked, it needs a newer driver, or the `libcuda` in use is not NVIDIA's. If
    /// your own code asked, use `cuDriverGetVersion` for the version and `cuGetProcAddress` for entry points.
    pub static EXPORT_TABLE = Error("export-table");
}

/// Tables that the CUDA 13 runtime asks for. NVIDIA publishes no names; these are the customary ones.
pub const EXPORT_TABLES: [(&str, u128); 6] = [
    ("runtime interface", 0x6bd5fb6c_5bf4_e74a_8987_d93912fd9df9),
    ("tools runtime callbacks", 0xa094798c_2e74_2e74_93f2_0800200c0a66),
    ("tools thread-local storage", 0x42d85a81_23f6_cb47_8298_f6e78a3aecdc),
    ("context-local storage", 0xc693336e_1121_df11_a8c3_68f355d89593),
    ("context checks", 0x263e8860_7cd2_6143_92f6_bbd5006dfa7e),
    ("integrity check", 0xd4082055_bde6_704b_8d34_ba123c66e1f2),
];

/// The name of a well-known table.
pub fn export_table_name(uuid: [u8; 16]) -> Option<&'static str> {
    EXPORT_TABLES.iter().find(|(_, known)| known.to_be_bytes() == uuid).map(|(name, _)| *name)
}

/// `6bd5fb6c-5bf4-e74a-8987-d93912fd9df9`: the bytes in memory order.
pub fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// The driver, which supports CUDA `driver`, refused this UUID.
pub fn export_table(uuid: [u8; 16], driver: Option<Version>) -> Finding {
    let driver = driver.map_or(String::new(), |version| format!(" (CUDA {version})"));
    let finding =
        EXPORT_TABLE.finding(format!("this driver{driver} has no export table {}", uuid_text(uuid)));
    if let Some(name) = export_table_name(uuid) {
        return finding
            .note(format!("that is the {name} table, which the CUDA runtime uses"))
            .help("update the driver, and check with `cuvet doctor` that the libcuda in use is NVIDIA's");
    }
    let finding =
        finding.note("export tables are private to NVIDIA, and are named by a UUID, not by a version");
    if uuid.iter().filter(|&&byte| byte == 0).count() >= 8 {
        let finding = finding.note("this UUID is mostly zeros, so it is hardly a real one");
        return finding
            .help("use `cuDriverGetVersion` for the version, and `cuGetProcAddress` for entry points");
    }
    finding.help("if a library asked for it, update the driver or use an older release of that library")
}
