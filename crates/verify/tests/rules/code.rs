//! Instructions, their relocations and where branches lead.

use ringfence_verify::Rule;

use crate::{assert_verdict, edited};

#[test]
fn instructions_off_the_list() {
    for (bytes, _name) in [
        ("0f30", "wrmsr"),
        ("0f22c0", "mov %rax, %cr0"),
        ("0f23f8", "mov %rax, %dr7"),
        ("8ee8", "mov %eax, %gs"),
        ("0fa9", "pop %gs"),
        ("fd", "std"),
        ("f4", "hlt"),
        ("0f01cb", "stac"),
        ("0f01f8", "swapgs"),
        ("0f01ef", "wrpkru"),
        ("f3480faed8", "wrgsbase %rax"),
        ("0fae27", "xsave (%rdi)"),
        ("0f0107", "sgdt (%rdi)"),
        ("0f01fc", "clzero"),
        ("0f05", "syscall"),
        ("cd80", "int $0x80"),
        ("c8080000", "enter"),
        ("c7f800000000", "xbegin"),
        ("66e900000000", "jmp, with a size prefix"),
        ("648907", "mov %eax, %fs:(%rdi)"),
        ("678907", "mov %eax, (%edi)"),
        (
            "6789042500000080",
            "mov %eax, 0x80000000, with an address prefix",
        ),
        ("67aa", "stosb through %edi"),
        ("8f0424", "pop (%rsp)"),
        ("660ff7c1", "maskmovdqu"),
        ("62f27d49a0040f", "vpscatterdd"),
        ("650fab07", "bts %eax, %gs:(%rdi)"),
    ] {
        assert_verdict(&edited(&[("BODY", bytes)]), Some(Rule::Instruction));
    }
}

#[test]
fn every_kind_of_store_needs_a_check() {
    for (bytes, _name) in [
        ("8907", "mov"),
        ("ff07", "inc"),
        ("8707", "xchg"),
        ("f00fb10f", "lock cmpxchg"),
        ("f0480fc70f", "lock cmpxchg16b"),
        ("0f9407", "sete"),
        ("0fba2f03", "bts $3"),
        ("0fab0424", "bts %eax, (%rsp)"),
        ("0fc307", "movnti"),
        ("0f1107", "movups"),
        ("0fae1f", "stmxcsr"),
        ("c4e27d2e07", "vmaskmovps"),
        ("a4", "movsb"),
        ("f3aa", "rep stosb"),
        ("f2aa", "repne stosb"),
        ("a30000000000000080", "movabs"),
        ("8905 @key", "mov to a variable"),
        ("890404", "mov to the stack, indexed"),
        ("898424 =key", "mov to the stack, relocated"),
        ("65890424", "mov to %gs:(%rsp)"),
        ("ec", "in"),
        ("e680", "out"),
    ] {
        assert_verdict(&edited(&[("BODY", bytes)]), Some(Rule::Unchecked));
    }
}

cases! {
    interrupts_off_and_on: Sound, "BODY" => "fa fb";
    mask_registers: Sound, "BODY" => "c5f892c8";
    not_an_instruction: Undecodable, "BODY" => "06";
    cut_short: Undecodable, "end:" => "48";
    unreachable_privileged_instruction: Instruction, "end:" => "0f30";
    raw_return: IndirectBranch, "BODY" => "c3";
    interrupt_return: IndirectBranch, "BODY" => "48cf";
    raw_indirect_call: IndirectBranch, "BODY" => "ffd0";
    raw_indirect_jump: IndirectBranch, "BODY" => "ff27";

    relocated_opcodes: OperandRelocation, "BODY" => "=jiffies";
    relocation_across_operands: OperandRelocation, "BODY" => "c78700 =jiffies 000000";
    relocation_wider_than_its_field: OperandRelocation, "BODY" => "b8 ==jiffies";
    absolute_branch: OperandRelocation, "BODY" => "e8 =__rf_call.kfree";
    absolute_field_counted_from_rip: OperandRelocation, "BODY" => "8b05 =jiffies";
    relative_field_counted_from_a_register: OperandRelocation, "BODY" => "8b87 @jiffies";
    relocation_across_two_branches: OperandRelocation, "BODY" => "eb @jiffies 00";
    relative_immediate_beside_rip: OperandRelocation, "BODY" => "813d00000000 @jiffies";
    relative_immediate: OperandRelocation, "BODY" => "b8 @jiffies";

    call_to_an_import: UngatedBranch, "BODY" => "e8 @kfree";
    jump_to_a_thunk: UngatedBranch, "BODY" => "e9 @__x86_indirect_thunk_rax";
    call_into_a_gate: UngatedBranch, "BODY" => "e8 @__rf_call.kfree+5";
    call_to_an_entry_gate: UngatedBranch, "BODY" => "e8 @__rf_entry.0";
    call_to_a_trampoline: UngatedBranch, "BODY" => "e8 @trampoline";
    call_to_data: UngatedBranch, "BODY" => "e8 @key";
    call_to_the_return_thunk: UngatedBranch, "BODY" => "e8 @__x86_return_thunk";
    jump_to_fentry: UngatedBranch, "BODY" => "e9 @__fentry__";
    conditional_tail_call: Sound, "BODY" => "0f84 @__rf_call.kfree 0f85 @entry";
    call_into_a_function: NotAFunction, "BODY" => "e8 @resume";
    function_symbol_in_data: Sound, "[.comment]" => "[.rodata] 00000000 fn:not_code [.comment]";
    jump_into_an_instruction: IntoInstruction, "BODY" => "7401 b890909090";
    jump_out_of_the_text: IntoInstruction, "BODY" => "e9 @end";
    symbol_in_an_instruction: IntoInstruction, "BODY" => "b890 sym:inside 909090";

    address_of_the_next_instruction: Sound, "BODY" => "488d0500000000";
    address_in_an_instruction: IntoInstruction, "BODY" => "488d0501000000";
    address_of_a_function: CodeAddress, "BODY" => "48c7c0 =entry";
    address_of_an_exit_gate: CodeAddress, "BODY" => "48c7c0 =__rf_call.kfree";

    falls_into_the_next_function: RunsOff, "e9 @__rf_call.scratch" => "";
    padding_before_a_function: Sound, "fn:helpers" => "fn:__pfx_helpers 9090 fn:helpers";
    cold_part: Sound,
        "BODY" => "50 sp:8 0f84 @f.cold warm: 58 sp:0", "end:" => "fn:f.cold sp:8 e9 @warm";
    symbol_at_the_end: Sound, "end:" => "sym:end";
    falls_off_the_text: RunsOff, "e9 @__rf_call.realigned" => "90";
    reaches_int3: RunsOff, "BODY" => "cc";
    trap_without_int3: Trap, "@__rf_trap cc" => "@__rf_trap 90";
}
