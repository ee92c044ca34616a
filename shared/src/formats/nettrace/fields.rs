//! The fields of the runtime's events, as `ClrEtwAll.man` in its source has them. Later versions only add at the end.

use super::{Event, Provider, text};
use crate::formats::binary::Reader;

/// `MethodLoadVerbose`, or its twins in a rundown.
#[non_exhaustive]
pub struct MethodLoad {
    pub id: u64,
    pub module_id: u64,
    pub range: std::ops::Range<u64>,
    pub token: u32,
    pub flags: u32,
    /// With its namespace and type arguments. Empty for a stub.
    pub class: String,
    pub name: String,
}

impl MethodLoad {
    /// `None` for any other event.
    pub fn of(event: Event) -> Option<Self> {
        if !matches!((event.provider, event.id), (Provider::Runtime, 143) | (Provider::Rundown, 143 | 144)) {
            return None;
        }
        let mut fields = Reader::at(event.payload, 0);
        let id = fields.u64()?;
        let module_id = fields.u64()?;
        let start = fields.u64()?;
        let range = start..start.checked_add(fields.u32()?.into())?;
        let token = fields.u32()?;
        let flags = fields.u32()?;
        Some(Self { id, module_id, range, token, flags, class: text(&mut fields)?, name: text(&mut fields)? })
    }
}

/// `ModuleLoad`, or its twins in a rundown.
#[non_exhaustive]
pub struct ModuleLoad {
    pub id: u64,
    pub path: String,
    /// `None` if it names no PDB.
    pub pdb_guid: Option<[u8; 16]>,
}

impl ModuleLoad {
    /// `None` for any other event.
    pub fn of(event: Event) -> Option<Self> {
        if !matches!((event.provider, event.id), (Provider::Runtime, 152) | (Provider::Rundown, 153 | 154)) {
            return None;
        }
        let mut fields = Reader::at(event.payload, 0);
        let id = fields.u64()?;
        let _assembly = fields.u64()?;
        let _flags_and_reserved = fields.u64()?;
        let path = text(&mut fields)?;
        let _native_path = text(&mut fields)?;
        let _runtime_instance = fields.u16()?;
        Some(Self { id, path, pdb_guid: fields.array().filter(|guid| *guid != [0; 16]) })
    }
}

/// `GCAllocationTick`, which is sent for the object that completes each 100 kB or so of allocations.
#[non_exhaustive]
pub struct AllocationTick {
    pub bytes: u64,
    pub class: String,
}

impl AllocationTick {
    /// `None` for any other event.
    pub fn of(event: Event) -> Option<Self> {
        if (event.provider, event.id) != (Provider::Runtime, 10) {
            return None;
        }
        let mut fields = Reader::at(event.payload, 0);
        let _short_amount_and_kind = fields.u64()?;
        let _instance = fields.u16()?;
        let bytes = fields.u64()?;
        let _type_id = fields.take(event.pointer_bytes.into())?;
        Some(Self { bytes, class: text(&mut fields)? })
    }
}
