//! The vmlinux and the BTF inside a bootable kernel image.

use std::borrow::Cow;

use object::{Object, ObjectSection};

/// Offsets in the header of the x86 boot protocol.
const SETUP_SECTORS: usize = 0x1f1;
const MAGIC: usize = 0x202;
const PAYLOAD_OFFSET: usize = 0x248;
const PAYLOAD_LENGTH: usize = 0x24c;
const SECTOR: usize = 512;

pub(super) fn vmlinux(image: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    let payload = payload(image).ok_or("its image is not a bzImage")?;
    ringfence_kmod::unpack(payload).map_err(|error| error.to_string())
}

pub(super) fn btf(image: &[u8]) -> Result<Vec<u8>, String> {
    let vmlinux = vmlinux(image)?;
    let vmlinux = object::File::parse(&*vmlinux)
        .map_err(|_| "its image is compressed with none of gzip, xz and zstd")?;
    let btf = vmlinux.section_by_name(".BTF").and_then(|s| s.data().ok());
    Ok(btf
        .ok_or("it was built without CONFIG_DEBUG_INFO_BTF")?
        .into())
}

/// The compressed vmlinux.
fn payload(image: &[u8]) -> Option<&[u8]> {
    let field = |at: usize| image.get(at..)?.first_chunk::<4>().copied();
    let number = |at| Some(u32::from_le_bytes(field(at)?) as usize);
    if field(MAGIC)? != *b"HdrS" {
        return None;
    }
    let start = (usize::from(image[SETUP_SECTORS]) + 1) * SECTOR + number(PAYLOAD_OFFSET)?;
    let payload = image.get(start..start + number(PAYLOAD_LENGTH)?)?;
    // It ends with its unpacked size, which only gzip counts as part of the stream.
    match payload {
        [0x1f, 0x8b, ..] => Some(payload),
        _ => Some(payload.split_last_chunk::<4>()?.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_payload_is_where_the_header_says_or_nowhere(
            sectors in 1u8..6, offset in 0u32..2000, length in 0u32..3000,
        ) {
            let mut image = vec![7; 4096];
            image[SETUP_SECTORS] = sectors;
            image[MAGIC..][..4].copy_from_slice(b"HdrS");
            image[PAYLOAD_OFFSET..][..4].copy_from_slice(&offset.to_le_bytes());
            image[PAYLOAD_LENGTH..][..4].copy_from_slice(&length.to_le_bytes());
            let fits = length >= 4 && (u32::from(sectors) + 1) * 512 + offset + length <= 4096;
            prop_assert_eq!(payload(&image).map(<[u8]>::len), fits.then(|| length as usize - 4));
            prop_assert!(btf(&image).is_err());
        }
    }
}
