//! Every contract fits both kernels, also those that no tested driver needs.

mod common;

use ringfence_kmod::btf::Btf;
use ringfence_lab::{Kernel, Runtime};
use ringfence_policy::ir::{Callee, Op, Operand};
use ringfence_policy::{Contracts, Subject, compile};

#[test]
fn every_contract_fits_the_default_kernel() {
    compile_all(&common::kernel(), &[]);
}

#[test]
fn every_contract_fits_linux_6_1() {
    let uncovered = ["iomap_finish_ioends", "blk_rq_map_integrity_sg"];
    compile_all(&Kernel::open("6.1").unwrap(), &uncovered);
}

/// Each must compile, and call only what is exported. The contracts of `uncovered` are for
/// another kernel.
fn compile_all(kernel: &Kernel, uncovered: &[&str]) {
    let target = Runtime::open(kernel).unwrap().target;
    let (exports, btf) = (target.exports(), Btf::parse(&target.btf).unwrap());
    let mut contracts = Contracts::built_in().unwrap();
    contracts.fail_allocations = true;
    let in_kernel = |name: &&str| exports.get(name).is_some_and(|e| e.provider == "vmlinux");
    let mut subject = Subject {
        calls: contracts.imports().filter(in_kernel).collect(),
        ..Subject::default()
    };
    assert!(subject.calls.len() > 500);
    subject.calls.retain(|name| !uncovered.contains(name));
    let policy = compile(&contracts, &btf, &subject).unwrap();

    let mut missing = Vec::new();
    let procedures = (policy.calls.iter().map(|call| &call.procedure))
        .chain(policy.procedures.iter().map(|(_, procedure)| procedure));
    for procedure in procedures {
        let parts = [&procedure.before, &procedure.after, &procedure.failure];
        for op in parts.into_iter().flatten() {
            if let Op::Call(_, name, _) = op {
                missing.push(name);
            }
            missing.extend(op.operands().into_iter().filter_map(|read| match read {
                Operand::Symbol(name) => Some(name),
                _ => None,
            }));
        }
    }
    missing.extend(policy.calls.iter().filter_map(|call| match &call.callee {
        Callee::Kernel(name) => Some(name),
        _ => None,
    }));
    missing.retain(|name| !exports.contains_key(name.as_str()));
    assert_eq!(missing, [""; 0]);
}
