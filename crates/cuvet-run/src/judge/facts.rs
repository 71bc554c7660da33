//! The layer's records as the rules' facts, with their places found.

use cuvet_image::names::Name;
use cuvet_layer::report::{self, Ending, Kind, Memory};
use cuvet_rules::history::{self, Cause, End};
use cuvet_sys::Entry;

use super::Judge;
use crate::places::Places;

pub(super) fn kind(kind: Kind) -> history::Kind {
    match kind {
        Kind::Context => history::Kind::Context,
        Kind::Module => history::Kind::Module,
        Kind::Library => history::Kind::Library,
        Kind::Function | Kind::Kernel => history::Kind::Kernel,
        Kind::Stream => history::Kind::Stream,
        Kind::Event => history::Kind::Event,
        Kind::Graph | Kind::GraphExec => history::Kind::Graph,
    }
}

pub(super) fn attribute(attributes: &[(u32, u32)], id: u32) -> Option<u32> {
    attributes.iter().find(|(known, _)| *known == id).map(|(_, value)| *value)
}

fn end(places: &mut Places, ending: &Ending) -> End {
    let event = places.event(&ending.site);
    let reset = ending.site.call.map(Entry::name) == Some(Entry::cuDevicePrimaryCtxReset.name())
        || event.call == "cudaDeviceReset";
    let cause = match ending.with {
        _ if reset => Cause::DeviceReset,
        None => Cause::Itself,
        Some(Kind::Context) => Cause::ContextDestroyed,
        Some(_) => Cause::Unloaded,
    };
    End { cause, event: Some(event) }
}

pub(super) fn allocation(places: &mut Places, allocation: &report::Allocation) -> history::Allocation {
    let kind = match allocation.kind {
        Memory::Device => history::Memory::Device,
        Memory::Managed => history::Memory::Managed,
        Memory::Pinned => history::Memory::Pinned,
        Memory::Registered => history::Memory::Registered,
        Memory::StreamOrdered | Memory::Graph => history::Memory::StreamOrdered,
        Memory::Reserved => history::Memory::Reserved,
        Memory::Mapped => history::Memory::Mapped,
        Memory::Ipc => history::Memory::Ipc,
        Memory::Global => history::Memory::Global,
    };
    history::Allocation {
        name: allocation.name.as_ref().map(|symbol| Name::of(symbol).name().to_owned()),
        made: Some(places.event(&allocation.made)),
        end: allocation.ended.as_ref().map(|ending| end(places, ending)),
        ..history::Allocation::new(allocation.base, allocation.size, kind)
    }
}

impl Judge<'_> {
    pub(super) fn object(&mut self, object: &report::Object) -> history::Object {
        history::Object {
            name: object.name.as_ref().map(|name| Name::of(name).signature().to_owned()),
            device: object.device,
            made: object.made.as_ref().map(|site| self.places.event(site)),
            end: object.ended.get().map(|ending| end(self.places, ending)),
            ..history::Object::new(kind(object.kind), object.handle)
        }
    }
}
