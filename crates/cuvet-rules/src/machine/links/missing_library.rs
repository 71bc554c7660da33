use std::collections::BTreeSet;

use super::{Setting, short};
use crate::machine::LibraryCopy;
use crate::phrase::{listed, listed_up_to};
use crate::{Finding, Location, Severity};

crate::rule! {
    /// A CUDA library that a file depends on is not found.
    ///
    /// Linux says "cannot open shared object file". Windows gives error 126 and names the DLL that it was asked
    /// for, not the dependency that is missing. The major version is part of the name, so cuDNN 8 cannot stand
    /// in for cuDNN 9, nor a CUDA 13 library for a CUDA 12 one.
    ///
    /// It is an error when a program cannot start here, or when an installation holds another major version
    /// instead. It is a warning when the library could still come from another machine or a host program, and a
    /// note for a wheel's dependencies and for a package's optional parts.
    pub(in crate::machine) static MISSING_LIBRARY = Error("missing-library");
}

/// A CUDA library that is asked for and not found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MissingLibrary {
    /// The name asked for.
    pub name: String,
    /// The files that ask.
    pub needed_by: Vec<String>,
    /// How they are loaded.
    pub setting: Setting,
    /// Whether they are to run on the machine that was searched.
    pub here: bool,
    /// Whether it is opened only when it is first used.
    pub on_demand: bool,
    /// Whether packages that name it are of no use without it.
    pub essential: bool,
    /// The product that it belongs to, such as `cuDNN`.
    pub product: &'static str,
    /// A file of that name that is no library, and ends the search.
    pub broken: Option<LibraryCopy>,
    /// A copy that lies where the loader does not look.
    pub unreachable: Option<LibraryCopy>,
    /// Another major version of it, among the examined files or (only if `here`) on the search path.
    pub other_version: Option<LibraryCopy>,
}

impl MissingLibrary {
    fn severity(&self) -> Severity {
        match self.setting {
            Setting::Wheel => Severity::Note,
            Setting::Package if !self.essential => Severity::Note,
            _ if self.on_demand => Severity::Warning,
            _ if self.other_version.is_some() && self.unreachable.is_none() => Severity::Error,
            _ if self.here && (self.setting == Setting::Program || self.broken.is_some()) => Severity::Error,
            _ => Severity::Warning,
        }
    }

    fn finding(&self) -> Finding {
        let Self { name, product, .. } = self;
        let users = listed_up_to(2, self.needed_by.iter().map(|path| short(path)));
        let verb = if self.needed_by.len() == 1 { "depends" } else { "depend" };
        let windows = name.to_ascii_lowercase().ends_with(".dll");
        let search_path = if windows { "PATH (os.add_dll_directory in Python)" } else { "LD_LIBRARY_PATH" };
        let mut finding = MISSING_LIBRARY
            .finding(format!("{users} {verb} on {name}, which is not found"))
            .with_severity(self.severity())
            .notes(self.on_demand.then_some("it is opened at the first compilation, which fails without it"))
            .notes(windows.then_some("Windows reports error 126, and names the DLL that imports it"));
        finding.locations.extend(self.needed_by.iter().take(3).map(Location::file));
        let install =
            format!("install the {product} version that has {name}, and put its folder on {search_path}");
        if let Some(broken) = &self.broken {
            finding.note(format!("the search ends at {broken}")).help(format!("install {product} again"))
        } else if let Some(copy) = &self.unreachable {
            finding
                .note(format!("a copy lies at {}, where the loader does not look", copy.path))
                .help(format!("add {} to {search_path}, or link with -Wl,-rpath", copy.folder()))
        } else if let Some(other) = &self.other_version {
            finding
                .note(format!("there is {}, but another major version cannot stand in", other.path))
                .help(install)
                .help(format!("or use a build that was made for {}", short(&other.path)))
        } else {
            let elsewhere = "that is no fault if the machine that runs it has the library";
            finding.notes((!self.here).then_some(elsewhere)).help(install)
        }
    }
}

pub(super) fn check(missing: &[MissingLibrary]) -> Vec<Finding> {
    let (minor, major): (Vec<_>, Vec<_>) = missing.iter().partition(|one| one.severity() == Severity::Note);
    let mut findings: Vec<_> = major.into_iter().map(MissingLibrary::finding).collect();
    for in_wheel in [true, false] {
        let group = || minor.iter().filter(|one| (one.setting == Setting::Wheel) == in_wheel);
        let names: BTreeSet<_> = group().map(|one| &one.name).collect();
        let users: BTreeSet<_> = group().flat_map(|one| &one.needed_by).map(|path| short(path)).collect();
        let message = match in_wheel {
            _ if names.is_empty() => continue,
            true => format!("other packages or the system must provide {}", listed(names)),
            false => format!("optional parts cannot load without {}", listed(names)),
        };
        let finding = MISSING_LIBRARY.finding(message).with_severity(Severity::Note);
        findings.push(finding.note(format!("needed by {}", listed_up_to(3, users))));
    }
    findings
}
