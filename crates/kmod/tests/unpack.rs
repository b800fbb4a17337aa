//! Compression and signatures.

mod common;

use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use ringfence_kmod::{Error, unpack};

use common::{damage, seeded};

fn image() -> impl Strategy<Value = Vec<u8>> {
    vec(0..4u8, 0..300).prop_map(|rest| [b"\x7fELF", &rest[..]].concat())
}

fn signed(image: &[u8], signature: &[u8], length: u32) -> Vec<u8> {
    let magic = b"~Module signature appended~\n";
    [image, signature, &[0; 8], &length.to_be_bytes(), magic].concat()
}

fn compressed(image: &[u8]) -> [Vec<u8>; 3] {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(image).unwrap();
    [
        gzip.finish().unwrap(),
        liblzma::encode_all(image, 0).unwrap(),
        zstd::bulk::compress(image, 1).unwrap(),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_stored_form_gives_the_image(image in image(), signature in vec(any::<u8>(), 0..80)) {
        for plain in [signed(&image, &signature, signature.len() as u32), image.clone()] {
            for stored in compressed(&plain).iter().chain([&plain]) {
                prop_assert_eq!(&*unpack(stored).unwrap(), &image[..]);
            }
        }
    }

    #[test]
    fn overlong_signature_is_refused(image in image(), length in 305..=u32::MAX) {
        let stored = signed(&image, &[], length);
        prop_assert!(matches!(unpack(&stored), Err(Error::Damaged(_))));
    }

    #[test]
    fn truncated_stream_is_refused(image in image(), cut in any::<Index>()) {
        // Any shorter, and it is no longer known to be compressed.
        const MAGIC: usize = 6;
        for stored in compressed(&image) {
            let length = MAGIC + cut.index(stored.len() - MAGIC);
            prop_assert!(matches!(unpack(&stored[..length]), Err(Error::Damaged(_))));
        }
    }

    /// These two formats always carry a checksum.
    #[test]
    fn damaged_stream_never_gives_another_image(image in image(), damage in damage()) {
        let [gzip, xz, _] = compressed(&image);
        for stored in [gzip, xz].map(|stored| damage.apply(stored)) {
            if let Ok(unpacked) = unpack(&stored) {
                prop_assert!(*unpacked == image || *unpacked == stored);
            }
        }
    }
}
