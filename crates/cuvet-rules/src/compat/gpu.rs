//! GPUs by their product names.

use std::fmt;
use std::str::FromStr;

use cuvet_image::Arch;

/// A GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Its product name, if one is known.
    pub name: Option<String>,
    /// Its compute capability.
    pub arch: Arch,
}

impl Gpu {
    /// Any GPU of this architecture.
    pub fn of(arch: Arch) -> Self {
        Self { name: None, arch: Arch::new(arch.number) }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} ({})", self.arch),
            None => self.arch.fmt(f),
        }
    }
}

impl FromStr for Gpu {
    type Err = String;

    /// Reads an architecture (`sm_90`, `9.0`) or a product name in any case and spacing (`NVIDIA H100-SXM5`).
    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(arch) = text.parse() {
            return Ok(Self::of(arch));
        }
        let name = product(text);
        match capabilities(name)[..] {
            [number] => Ok(Self { name: Some(name.to_owned()), arch: Arch::new(number) }),
            [] => Err("cuvet does not know this GPU; give its compute capability, such as 9.0, which \
                       `nvidia-smi --query-gpu=compute_cap --format=csv` prints"
                .to_owned()),
            ref several => Err(format!(
                "GPUs of this name are {}; give the full name, or one of these",
                crate::phrase::listed(several.iter().map(|number| Arch::new(*number)))
            )),
        }
    }
}

/// The name alone, from a line of `nvidia-smi -L` or from an offer such as `8x A100`.
fn product(text: &str) -> &str {
    let text = text.split("(UUID").next().unwrap_or(text);
    let text = text.rsplit(':').next().unwrap_or(text).trim();
    let counted =
        text.split_once(['x', 'X', '×']).filter(|(count, _)| matches!(count.trim().parse(), Ok(1..=16u8)));
    counted.map_or(text, |(_, name)| name.trim())
}

/// Words that settle the capability whatever the number.
const FAMILIES: &[(&str, &[u16])] = &[
    ("ORIN", &[87]),
    ("XAVIER", &[72]),
    ("THOR", &[110]),
    ("SPARK", &[121]),
    ("RUBIN", &[107]),
    ("HOPPER", &[90]),
    ("ADA", &[89]),
    ("TURING", &[75]),
    ("VOLTA", &[70]),
    ("NANO", &[53]),
    ("TITANRTX", &[75]),
    ("TITANV", &[70]),
    ("TITANXP", &[61]),
    ("GTXTITANX", &[52]),
    ("TITANX", &[52, 61]),
    ("RTXPRO", &[120]),
];

/// Generations that span several capabilities, for a name that says no more.
const GENERATIONS: &[(&str, &[u16])] = &[
    ("BLACKWELL", &[100, 103, 120, 121]),
    ("AMPERE", &[80, 86]),
    ("PASCAL", &[60, 61]),
    ("MAXWELL", &[50, 52]),
];

/// The capabilities that GPUs of this name have.
fn capabilities(name: &str) -> Vec<u16> {
    let mut name = name.to_ascii_uppercase();
    for brand in ["NVIDIA", "GEFORCE", "TESLA", "JETSON", "GRID", "DGX", "HGX"] {
        name = name.replace(brand, " ");
    }
    let packed: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    let by_word = |table: &[(&str, &[u16])]| {
        table.iter().find(|(word, _)| packed.contains(word)).map(|(_, all)| all.to_vec())
    };
    let by_number = || {
        let (before, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let series: String = before.replace("QUADRO", "").chars().filter(char::is_ascii_alphabetic).collect();
        numbered(&series, digits.parse().ok()?, packed.contains("QUADRO"), after.starts_with('M'))
    };
    by_word(FAMILIES).or_else(by_number).or_else(|| by_word(GENERATIONS)).unwrap_or_default()
}

fn numbered(series: &str, number: u32, quadro: bool, mobile: bool) -> Option<Vec<u16>> {
    let geforce = matches!(series, "" | "RTX" | "GTX" | "GT");
    let tier = number % 100;
    Some(vec![match (series, number) {
        ("RTX", 3000 | 4000 | 5000 | 6000 | 8000) if quadro || number == 8000 => 75,
        ("RTX", 500 | 1000 | 2000 | 4500) => return Some(vec![86, 89, 120]),
        ("RTX", 3000 | 4000 | 5000 | 6000) => return Some(vec![75, 86, 89, 120]),
        ("RTX", 3500 | 5880) => 89,
        (_, 5050..=5090) if geforce => 120,
        (_, 4050..=4090) if geforce => 89,
        (_, 2050 | 3050..=3090) if geforce => 86,
        (_, 1630..=1660 | 2060..=2080) if geforce => 75,
        (_, 1010..=1080) if geforce => 61,
        (_, 950..=980) if geforce => {
            if mobile && tier <= 60 {
                50
            } else {
                52
            }
        }
        (_, 830 | 840 | 850 | 930 | 940) if geforce && mobile => 50,
        ("MX", 110 | 130) => 50,
        ("MX", 150..=350) => 61,
        ("MX", 450 | 550) => 75,
        ("MX", 570) => 86,
        (_, 745 | 750) if geforce && !mobile => 50,
        (_, 780) if geforce && !mobile => 35,
        (_, 660..=690 | 760 | 770) if geforce && !mobile => 30,
        ("GB", 10) => 121,
        ("B" | "GB", 300) => 103,
        ("B" | "GB", 100 | 200) => 100,
        ("H" | "GH", 20 | 100 | 200 | 800) => 90,
        ("L", 2 | 4 | 20 | 40) => 89,
        ("A", 30 | 100 | 800) => 80,
        ("A" | "RTXA", 2 | 10 | 16 | 40 | 400..=6000) => 86,
        ("T", 4000 | 5000) => 110,
        ("T", 4 | 400..=2000) => 75,
        ("V" | "GV", 100) => 70,
        ("TX", 2) => 62,
        ("TX", 1) => 53,
        ("P" | "GP", 100) => 60,
        ("P", 4 | 6 | 40 | 400..=6000) => 61,
        ("M", 4 | 6 | 40 | 60) => 52,
        ("M", 2000 | 4000 | 5000 | 6000) if !mobile => 52,
        ("M", 10) | ("K", 620 | 1200 | 2200) => 50,
        ("K", 80) => 37,
        ("K", 20 | 40) => 35,
        ("K", 10) => 30,
        _ => return None,
    }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_names_in_their_usual_spellings() {
        for (number, names) in [
            (121, "GB10|DGX Spark"),
            (120, "NVIDIA GeForce RTX 5090|5070 Ti|NVIDIA RTX PRO 6000 Blackwell Server Edition"),
            (110, "Jetson AGX Thor|T5000|11.0"),
            (103, "B300|NVIDIA GB300"),
            (100, "b200|NVIDIA GB200 NVL72|HGX B200"),
            (90, "H100|h-100|NVIDIA H100 80GB HBM3|H200 NVL|NVIDIA GH200 480GB|H20|2xH100|hopper|sm_90a|9.0"),
            (89, "rtx4090|RTX-4060-Ti|L40S|NVIDIA RTX 6000 Ada Generation|nvidia-l4"),
            (87, "Jetson Orin Nano|AGX Orin"),
            (86, "RTX A6000|a6000|A10G|GeForce RTX 3080 Laptop GPU|RTX 2050"),
            (80, "NVIDIA A100-SXM4-80GB|A800|A30|8x A100|GPU 0: NVIDIA A100 (UUID: GPU-0ada41c2)"),
            (75, "Tesla T4|Quadro RTX 6000|RTX 2080 Ti|GTX 1660 SUPER|TITAN RTX|T1000|MX450"),
            (70, "Tesla V100-PCIE-16GB|TITAN V|Quadro GV100"),
            (
                61,
                "GTX 1080|gtx1080ti|GeForce GTX 1060 6GB|Quadro P4000|TITAN Xp|P40|GeForce MX150|TITAN X (Pascal)",
            ),
            (53, "Jetson Nano"),
            (52, "970|GeForce GTX TITAN X|Quadro M4000"),
            (50, "GTX 750 Ti|GTX 960M|GeForce 940MX|Quadro K2200"),
            (37, "Tesla K80"),
        ] {
            for name in names.split('|') {
                assert_eq!(name.parse::<Gpu>().map(|gpu| gpu.arch.number), Ok(number), "{name}");
            }
        }
    }

    #[test]
    fn an_ambiguous_or_unknown_name_is_not_guessed() {
        assert!("RTX 6000".parse::<Gpu>().unwrap_err().contains("sm_75, sm_86, sm_89 and sm_120"));
        assert!("Blackwell".parse::<Gpu>().unwrap_err().contains("sm_100"));
        assert!("MI300X".parse::<Gpu>().unwrap_err().contains("compute_cap"));
    }
}
