//! `Module.symvers`.

mod common;

use proptest::collection::btree_map;
use proptest::prelude::*;
use ringfence_kmod::{Export, Target};

use common::{damage, seeded};

fn target(symvers: String) -> Target {
    Target {
        effects: Default::default(),
        release: "6.12.0".into(),
        btf: Vec::new(),
        symvers,
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_line_is_an_export(
        exports in btree_map("[_a-z]{1,9}", (any::<u32>(), "[a-z/-]{1,9}"), 0..9),
    ) {
        let lines = exports.iter().map(|(name, (crc, provider))| {
            let kind = ["EXPORT_SYMBOL_GPL", "EXPORT_SYMBOL"][*crc as usize % 2];
            format!("{crc:#010x}\t{name}\t{provider}\t{kind}\t\n")
        });
        let target = target(lines.collect());
        let found = target.exports();
        prop_assert_eq!(found.len(), exports.len());
        for (name, (crc, provider)) in &exports {
            prop_assert_eq!(found[name.as_str()], Export { crc: *crc, provider, is_gpl_only: *crc % 2 == 0 });
        }
    }

    #[test]
    fn damaged_line_leaves_the_next_alone(damage in damage()) {
        let line = damage.apply(b"0x12345678\tkfree\tvmlinux\tEXPORT_SYMBOL\t".to_vec());
        let line = String::from_utf8_lossy(&line);
        let target = target(format!("{line}\n0x0000002a\tmii_link_ok\tdrivers/net/mii\n"));
        prop_assert_eq!(target.exports()["mii_link_ok"].crc, 42);
    }
}

#[test]
fn malformed_lines_are_no_exports() {
    let lines = "\n12345678\ta\tvmlinux\n0x123456789\tb\tvmlinux\n0x1\tc\n0xg\td\tvmlinux\n";
    assert!(target(lines.into()).exports().is_empty());
}
