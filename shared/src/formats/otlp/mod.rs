//! OpenTelemetry's profiles, as a protocol buffer or as JSON, alone or as the Collector's file exporter strings them
//! together. A file does not say its revision, so that is told by its shape.

mod convert;
mod messages;

use super::Progress;
use super::binary::Reader;
use super::protobuf::{Wire, fields, nested};
use crate::profile::Profile;
use convert::Converter;
use messages::ProfilesData;
use prost::Message;

const TOO_OLD: &str = "it is of revision 1.7 or older of OpenTelemetry's protocol, which has no table of stacks. \
                       Revisions 1.8 to 1.10 are read: export it with a newer profiler or Collector";

/// The encoded `Profile` messages of one `ProfilesData`.
fn profiles_in(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    nested(message, 1).flat_map(|resource| nested(resource, 2)).flat_map(|scope| nested(scope, 2))
}

/// Traces, metrics and logs have the same outer messages. Only a profile starts with a sample type, of small numbers.
fn is_message(bytes: &[u8]) -> bool {
    let is_value_type = |bytes: &[u8]| {
        let is_index = |field| matches!(field, Ok(super::protobuf::Field { number: 1..=3, wire: Wire::Varint, .. }));
        !bytes.is_empty() && fields(bytes).all(is_index)
    };
    bytes.starts_with(b"\x0a")
        && profiles_in(bytes).next().and_then(|profile| nested(profile, 1).next()).is_some_and(is_value_type)
}

/// The file exporter puts its length before each message.
fn next_with_length<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(reader.array()?);
    reader.take(length.into())
}

pub fn recognises(bytes: &[u8]) -> bool {
    is_message(bytes) || next_with_length(&mut Reader::at(bytes, 0)).is_some_and(is_message)
}

pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
    let mut converter = Converter::new(bytes.len());
    if is_message(bytes) {
        converter.add(&decode(bytes)?)?;
        return converter.finish();
    }
    let mut reader = Reader::at(bytes, 0);
    while !reader.rest().is_empty() {
        let offset = reader.offset;
        let message = next_with_length(&mut reader).ok_or_else(|| format!("it is cut short at byte {offset}"))?;
        converter.add(&decode(message)?)?;
        progress(reader.offset as f32 / bytes.len() as f32);
    }
    converter.finish()
}

fn decode(message: &[u8]) -> Result<ProfilesData, String> {
    if let Some(Err(offset)) = fields(message).last() {
        return Err(format!("it is cut short or damaged at byte {offset}"));
    }
    // The time of a profile has taken the number of a list of locations or mappings.
    if profiles_in(message).any(|profile| nested(profile, 3).next().is_some()) {
        return Err(TOO_OLD.into());
    }
    match nested(message, 2).count() {
        0 => return Err("it lacks its dictionary, so it is cut short or of a revision before 1.7".into()),
        1 => {}
        _ => return Err("it has two dictionaries, as when files are concatenated".into()),
    }
    let mut data = ProfilesData::decode(message)
        .map_err(|_| "it is damaged, or of a revision of OpenTelemetry's protocol after 1.10".to_string())?;
    if has_values_second(message, data.dictionary.attribute_table.len())? {
        for scope in data.resource_profiles.iter_mut().flat_map(|resource| &mut resource.scope_profiles) {
            for sample in scope.profiles.iter_mut().flat_map(|profile| &mut profile.samples) {
                sample.undo_renumbering();
            }
        }
    }
    Ok(data)
}

/// Whether the samples have the numbers of revisions 1.8 and 1.9. The link is the one field of the three that is no
/// list. Failing that, a sample must have values or times, and as many of the one as of the other if it has both.
fn has_values_second(message: &[u8], attributes: usize) -> Result<bool, String> {
    let mut is_in_doubt = false;
    for encoded in profiles_in(message).flat_map(|profile| nested(profile, 2)) {
        if let Some(field) = fields(encoded).flatten().find(|field| [3, 4].contains(&field.number)) {
            return Ok((field.number == 3) == (field.wire == Wire::Bytes));
        }
        let sample = messages::Sample::decode(encoded).unwrap_or_default();
        let second = &sample.attribute_indices;
        let is_no_index = |&value: &i64| !(1..attributes as i64).contains(&value);
        if second.is_empty() {
            continue;
        } else if sample.timestamps_unix_nano.is_empty() || second.iter().any(is_no_index) {
            return Ok(true);
        } else if second.len() != sample.timestamps_unix_nano.len() {
            return Ok(false);
        }
        is_in_doubt = true;
    }
    if is_in_doubt {
        return Err(
            "its samples read differently by revisions 1.9 and 1.10 of OpenTelemetry's protocol, and fit both. \
                    Export it as JSON"
                .into(),
        );
    }
    Ok(false)
}

pub mod json {
    use super::{Converter, Profile, ProfilesData, Progress, TOO_OLD};
    use crate::formats::json::{Cursor, mended};

    pub fn recognises(text: &[u8]) -> bool {
        Cursor::at_start(text).find(&["resourceProfiles"]).is_some()
    }

    pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
        let text = mended(text);
        if memchr::memmem::find(&text, b"\"locationsLength\"").is_some() {
            return Err(TOO_OLD.into());
        }
        let mut json = Cursor::at_start(&text);
        let mut converter = Converter::new(text.len());
        while json.rest().starts_with(b"{") {
            converter.add(&json.value::<ProfilesData>()?)?;
            progress(json.share_read());
        }
        converter.finish()
    }
}
