//! A module as it is stored: perhaps compressed, perhaps signed.

use std::borrow::Cow;
use std::io::Read;

use crate::Error;

/// The largest module accepted, after decompression.
pub const MAX_FILE_SIZE: u64 = 1 << 30;

const SIGNATURE_MAGIC: &[u8] = b"~Module signature appended~\n";
/// `struct module_signature`, which ends with the signature's big-endian length.
const SIGNATURE_INFO: usize = 12;

/// The ELF image inside a stored module: decompressed, without its signature.
pub fn unpack(stored: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let decoder: Box<dyn Read> = match stored {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::read::XzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(stored).map_err(damaged)?),
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        _ => return Ok(Cow::Borrowed(&stored[..unsigned_len(stored)?])),
    };
    let mut image = Vec::new();
    decoder
        .take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut image)
        .map_err(damaged)?;
    image.truncate(unsigned_len(&image)?);
    Ok(Cow::Owned(image))
}

fn damaged(error: std::io::Error) -> Error {
    Error::Damaged(format!("cannot decompress it: {error}"))
}

fn unsigned_len(image: &[u8]) -> Result<usize, Error> {
    if image.len() as u64 > MAX_FILE_SIZE {
        return Err(Error::TooLarge("a module may hold up to 1 GiB".into()));
    }
    let Some(signed) = image.strip_suffix(SIGNATURE_MAGIC) else {
        return Ok(image.len());
    };
    signed
        .last_chunk()
        .map(|length| u32::from_be_bytes(*length) as usize + SIGNATURE_INFO)
        .and_then(|trailer| signed.len().checked_sub(trailer))
        .ok_or_else(|| Error::Damaged("its signature is longer than the file".into()))
}
