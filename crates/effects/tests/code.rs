//! What is concluded from small pieces of machine code.

mod common;

use ringfence_effects::Image;
use ringfence_kmod::effects::{Counter, Effect, Use};

use common::{effects, vmlinux};

const RDI: usize = 0;
const RSI: usize = 1;
const RDX: usize = 2;
const RCX: usize = 3;
const R8: usize = 4;
const R9: usize = 5;

fn effect(code: &str) -> Effect {
    effects(&format!("export f; {code}")).of("f").unwrap()
}

fn writes(extent: u32) -> Use {
    Use {
        extent,
        ..Use::default()
    }
}

fn fills(start: u32, unit: u32, counter: usize) -> Use {
    Use {
        counter: Some(Counter {
            argument: counter as u8,
            unit,
            start,
        }),
        ..Use::default()
    }
}

/// A case lists every argument that is used: the others must be found untouched.
macro_rules! cases {
    ($($name:ident: $code:expr => [$($argument:ident: $how:expr),*];)*) => {$(
        #[test]
        fn $name() {
            let listed: &[(usize, Use)] = &[$(($argument, $how)),*];
            let mut expected = Effect::default();
            for &(argument, how) in listed {
                expected.uses[argument] = how;
            }
            assert_eq!(effect($code), expected);
        }
    )*};
}

// Stores and loads.
cases! {
    each_argument_is_told_apart:
        "mov [rdi], al; mov [rsi], ax; mov [rdx], eax; mov [rcx], rax
         mov [r8+8], al; mov [r9+16], rax; ret"
        => [RDI: writes(1), RSI: writes(2), RDX: writes(4), RCX: writes(8),
            R8: writes(9), R9: writes(24)];
    the_furthest_store_is_the_extent: "mov [rdi+40], eax; mov [rdi], eax; ret" => [RDI: writes(44)];
    updates_in_place_are_stores: "lock inc dword ptr [rdi]; or byte ptr [rsi+2], 1; ret"
        => [RDI: writes(4), RSI: writes(3)];
    reading_is_not_writing:
        "mov rax, [rdi]; add rax, [rax+8]; cmp [rsi], rax; test byte ptr [rdx], 1
         lea rax, [rcx+8]; nop dword ptr [r8]; prefetcht0 [r9]; ret" => [];
    an_index_makes_the_distance_unknown: "mov [rdi+rsi*4], eax; ret"
        => [RDI: Use::of(Use::INDEXED)];
    a_loop_makes_the_distance_unknown: "nop; 1: mov [rdi], al; add rdi, 1; dec esi; jnz 1b; ret"
        => [RDI: Use { flags: Use::INDEXED, ..writes(1) }];
    a_store_through_a_field_is_not_one_to_it: "mov rax, [rdi]; mov rax, [rax]; mov [rax], bl; ret"
        => [RDI: Use::of(Use::WRITTEN_THROUGH)];
    a_string_store_has_a_counter: "mov rcx, rsi; rep stosb; ret" => [RDI: fills(0, 1, RSI)];
    a_constant_count_is_scaled: "mov ecx, 5; rep stosq; ret" => [RDI: writes(40)];
}

// Distances and counts.
cases! {
    a_store_below_the_pointer_is_told_apart: "mov [rdi-8], eax; ret" => [RDI: Use::of(Use::BELOW)];
    a_far_store_is_still_one: "mov [rdi+0x100000], eax; ret" => [RDI: writes(0x100004)];
    an_index_into_a_variable_is_no_pointer: "mov [rdi+v], al; ret; .data; v: .quad 0" => [];
    a_count_starts_where_the_store_does: "add rdi, 16; jmp memset" => [RDI: fills(16, 1, RDX)];
    a_longer_count_reaches_further: "add rdx, 1; jmp memset" => [RDI: fills(1, 1, RDX)];
    a_start_is_passed_up: "mov edx, 32; call g; ret; g: add rdi, 16; jmp memset"
        => [RDI: writes(48)];
    words_are_counted_as_words: "mov rcx, rsi; rep stosq; ret" => [RDI: fills(0, 8, RSI)];
    a_unit_is_passed_up: "mov esi, 4; call g; ret; g: mov rcx, rsi; rep stosq; ret"
        => [RDI: writes(32)];
    a_default_length_is_an_extent: "test rdx, rdx; jnz 1f; mov edx, 64; 1: jmp memset"
        => [RDI: Use { extent: 64, ..fills(0, 1, RDX) }];
}

// Registers, the stack and branches.
cases! {
    an_exchange_goes_both_ways: "xchg rdi, rbx; xchg rdi, rbx; mov [rdi], al; ret"
        => [RDI: writes(1)];
    shifts_keep_the_origin: "shr rdi, 3; shl rdi, 3; mov [rdi], al; ret"
        => [RDI: Use::of(Use::INDEXED)];
    a_loop_may_begin_the_function: "mov [rdi], al; add rdi, 1; dec esi; jnz f; ret"
        => [RDI: Use { flags: Use::INDEXED, ..writes(1) }];
    code_falls_into_the_next_function: "nop; export g; mov [rdi], al; ret" => [RDI: writes(1)];
    a_seventh_argument_is_lost:
        "push rdi; call g; pop rax; ret; g: mov rax, [rsp+8]; mov [rax], bl; ret"
        => [RDI: Use::UNKNOWN];
    a_tail_call_hands_on_the_seventh_argument:
        "push rdi; call g; pop rax; ret; g: jmp h; export h; mov rax, [rsp+8]; ret"
        => [RDI: Use::UNKNOWN];
    the_hypervisors_operations_keep_the_arguments:
        "call [rip+pv_ops+8]; mov [rdi], al; ret; .data; export pv_ops; .quad 0, 0"
        => [RDI: writes(1)];
    moves_and_sums_are_followed: "mov rax, rsi; lea rbx, [rax+24]; sub rbx, 8; mov [rbx], al; ret"
        => [RSI: writes(17)];
    an_overwritten_register_is_forgotten: "mov rdi, rsi; mov [rdi], al; ret" => [RSI: writes(1)];
    a_spill_is_followed_and_keeps_nothing:
        "sub rsp, 16; mov [rsp+8], rdi; xor edi, edi; mov rax, [rsp+8]; mov [rax], bl
         add rsp, 16; ret" => [RDI: writes(1)];
    pushes_and_pops_are_paired: "push rdi; push rsi; pop rdi; pop rsi; mov [rdi], al; ret"
        => [RSI: writes(1)];
    a_frame_pointer_reaches_the_same_slots:
        "push rbp; mov rbp, rsp; push rdx; mov rax, [rbp-8]; mov [rax], bl; leave; ret"
        => [RDX: writes(1)];
    both_arms_are_followed: "test edx, edx; jz 1f; mov [rdi], al; ret; 1: mov [rsi], ax; ret"
        => [RDI: writes(1), RSI: writes(2)];
    a_join_has_both_origins: "test edx, edx; jz 1f; mov rdi, rsi; 1: mov [rdi], al; ret"
        => [RDI: writes(1), RSI: writes(1)];
    a_conditional_move_has_both_origins: "test edx, edx; cmovz rdi, rsi; mov [rdi], al; ret"
        => [RDI: writes(1), RSI: writes(1)];
    code_goes_on_after_a_warning: "bug 1; mov [rdi], al; ret" => [RDI: writes(1)];
    code_ends_at_a_bug: "bug 0; mov [rdi], al; ret" => [];
}

// Direct calls.
cases! {
    a_call_passes_effects_up: "lea rdi, [rsi+16]; call g; ret; g: mov [rdi], eax; ret"
        => [RSI: writes(20)];
    a_tail_call_passes_effects_up: "mov rdi, rdx; jmp g; export g; mov [rdi], eax; ret"
        => [RDX: writes(4)];
    a_conditional_tail_call_also_goes_on: "test edx, edx; jz kfree; mov [rsi], al; ret"
        => [RDI: Use::of(Use::FREED), RSI: writes(1)];
    a_reading_callee_makes_no_writer: "call g; ret; g: mov rax, [rdi]; ret" => [];
    only_saved_registers_outlive_a_call:
        "mov rbx, rsi; call g; mov [rbx], al; mov [rdi], al; ret; g: ret" => [RSI: writes(1)];
    a_returned_argument_is_followed: "call g; mov [rax], bl; ret; g: lea rax, [rsi+8]; ret"
        => [RSI: writes(9)];
    recursion_passes_effects_up:
        "mov [rdi], al; test edx, edx; jz 1f; mov rdi, rsi; call f; 1: ret"
        => [RDI: writes(1), RSI: writes(1)];
    mutual_recursion_passes_effects_up:
        "call a; ret; export a; mov [rsi], al; test edx, edx; jz 1f; call f; 1: ret"
        => [RSI: writes(1)];
    the_tracing_hook_keeps_the_arguments: "endbr64; call __fentry__; mov [rdi], al; ret"
        => [RDI: writes(1)];
    the_return_thunk_returns: "mov rbx, rdi; call g; mov [rbx], al; ret; g: jmp __x86_return_thunk"
        => [RDI: writes(1)];
    code_ends_at_a_panic: "mov rbx, rdi; call panic; mov [rbx], al; ret" => [];
    logging_does_nothing: "jmp _printk" => [];
    a_counter_is_renumbered: "mov rdx, rsi; jmp memset" => [RDI: fills(0, 1, RSI)];
    a_constant_counter_is_an_extent: "mov esi, 32; jmp snprintf" => [RDI: writes(32)];
    a_computed_counter_is_unknown: "shl rdx, 2; jmp memset" => [RDI: Use::of(Use::INDEXED)];
    freeing_a_field_writes_through: "mov rdi, [rdi]; jmp kfree"
        => [RDI: Use::of(Use::WRITTEN_THROUGH)];
}

// Pointers that are kept, and privileged instructions.
cases! {
    a_global_keeps: "mov [rip+v], rsi; ret; .data; v: .quad 0" => [RSI: Use::of(Use::KEPT)];
    another_object_keeps: "mov [rdi], rsi; ret" => [RDI: writes(8), RSI: Use::of(Use::KEPT)];
    a_callee_keeps: "mov rdi, rdx; call g; ret; g: mov gs:[8], rdi; ret"
        => [RDX: Use::of(Use::KEPT)];
    a_field_is_kept: "mov rax, [rdi]; mov [rbx], rax; ret" => [RDI: Use::of(Use::KEPT_THROUGH)];
    an_empty_list_keeps_nothing: "mov [rdi], rdi; mov [rdi+8], rdi; ret" => [RDI: writes(16)];
    half_a_register_is_no_pointer: "mov [rdi], esi; ret" => [RDI: writes(4)];
    choosing_an_msr_is_privileged: "mov ecx, edi; wrmsr; ret" => [RDI: Use::of(Use::PRIVILEGED)];
    choosing_a_port_is_privileged: "mov edx, esi; out dx, al; ret"
        => [RSI: Use::of(Use::PRIVILEGED)];
    setting_cr3_is_privileged: "mov cr3, rdi; ret" => [RDI: Use::of(Use::PRIVILEGED)];
    a_struct_on_the_stack_loses_its_fields:
        "push rsi; mov rdi, rsp; call g; pop rax; ret; g: mov rax, [rdi]; mov [rax], bl; ret"
        => [RSI: Use::of(Use::LOST | Use::INDEXED)];
}

#[test]
fn an_indirect_call_is_seen_and_loses_the_other_arguments() {
    let calls = [
        ("call rdi; ret", Use::CALLED),
        ("jmp rdi", Use::CALLED),
        (
            "mov rax, rdi; call __x86_indirect_thunk_rax; ret",
            Use::CALLED,
        ),
        ("mov r11, rdi; jmp __x86_indirect_thunk_r11", Use::CALLED),
        ("call g; ret; g: jmp rdi", Use::CALLED),
        ("call [rdi+8]; ret", Use::CALLED_THROUGH | Use::LOST),
        (
            "mov rax, [rdi]; jmp [rax+8]",
            Use::CALLED_THROUGH | Use::LOST,
        ),
        ("call rbx; ret", Use::LOST),
        ("call [rip+v]; ret; .data; v: .quad 0", Use::LOST),
        ("call g; ret; .section .other, \"ax\"; g: ret", Use::LOST),
        (
            "mov rbx, rdi; xor edi, edi; lea rax, [rip+1f]; jmp rax; 1: mov [rbx], al; ret",
            Use::LOST,
        ),
    ];
    for (code, first) in calls {
        let mut expected = [Use::UNKNOWN; 6];
        expected[RDI] = Use::of(first);
        assert_eq!(effect(code).uses, expected, "{code}");
    }
}

#[test]
fn only_new_memory_that_nothing_keeps_is_allocated() {
    let endings = [
        ("ret", true),
        ("mov [rax], ebx; ret", true),
        ("test ebx, ebx; jz 1f; xor eax, eax; 1: ret", true),
        ("mov [rbx], rax; ret", false),
        ("add rax, 16; ret", false),
        ("test ebx, ebx; cmovz rax, rbp; ret", false),
        (
            "mov rbx, rax; mov rdi, rax; call rbp; mov rax, rbx; ret",
            false,
        ),
    ];
    for (ending, allocates) in endings {
        let code = format!("call g; ret; export g; call __kmalloc_noprof; {ending}");
        let found = effects(&format!("export f; {code}"));
        for name in ["f", "g"] {
            assert_eq!(
                found.of(name).unwrap().allocates,
                allocates,
                "{name}: {ending}"
            );
        }
    }
}

#[test]
fn only_exported_code_is_reported() {
    let found = effects(
        "export plain; call hidden; ret; export gpl, __ksymtab_gpl; hidden: ret
         .data; export variable; .quad 0",
    );
    let reported = ["plain", "gpl", "hidden", "variable"].map(|name| found.of(name).is_some());
    assert_eq!(reported, [true, true, false, false]);
}

#[test]
fn a_truncated_image_is_refused() {
    let file = vmlinux("export f; ret");
    for length in (0..file.len()).step_by(7) {
        assert!(Image::parse(&file[..length]).is_err(), "{length}");
    }
}
