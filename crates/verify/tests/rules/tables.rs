//! The tables that make the kernel patch code, enter it or resume in it.

cases! {
    row_cut_short: TableShape, ">return" => ">return 00";
    row_not_relocated: TableShape, ">return" => "00000000";
    row_of_another_kind: TableShape, ">return" => "=return";
    row_with_a_relocated_type: TableShape, "1100f2ff" => ">jiffies";
    row_in_an_instruction: IntoInstruction, ">load >resume" => ">load >resume+1";
    row_in_the_kernel: IntoInstruction, ">load >resume" => ">load >commit_creds";

    entry_in_a_function: NotAFunction, "==entry" => "==inner", "BODY" => "inner: f30f1efa";
    entry_without_endbr: Endbr, "==entry" => "==helpers";
    entry_sealed: Endbr, ">scratch" => ">entry";
    seal_on_another_instruction: Seal, ">scratch" => ">load";

    fentry_not_listed: Fentry, "==fentry" => "";
    fentry_listed_twice: Fentry, "==fentry" => "==fentry ==fentry";
    gate_listed_as_fentry: Fentry, "==fentry" => "==fentry ==helpers";
    fentry_late: Fentry, "==fentry" => "==fentry ==late", "BODY" => "late: e8 @__fentry__";
    fentry_without_endbr: Sound,
        "==fentry" => "==fentry ==first", "end:" => "fn:first sp:0 e8 @__fentry__ e9 @entry";
    fentry_first_of_all: Sound,
        "==fentry" => "==fentry ==first",
        "fn:entry" => "fn:first sp:0 e8 @__fentry__ e9 @entry fn:entry";
    fentry_second: Fentry,
        "==fentry" => "==fentry ==late", "end:" => "fn:f 90 late: e8 @__fentry__";
    fentry_after_a_late_endbr: Fentry,
        "==fentry" => "==fentry ==late", "BODY" => "f30f1efa late: e8 @__fentry__";
    fentry_with_a_prefix: Fentry, "e8 @__fentry__" => "2ee8 @__fentry__";
    return_not_listed: ReturnSite, ">return" => "";
    gate_listed_as_return: ReturnSite, ">return" => ">return >second+3";
    return_with_a_prefix: ReturnSite, "e9 @__x86_return_thunk" => "2ee9 @__x86_return_thunk";
    retpoline_site: RetpolineSite, "[.retpoline_sites]" => "[.retpoline_sites] >fentry+10";

    jump_label_that_starts_as_a_jump: Sound, "label:\n    0f1f440000" => "label: e9 @warning";
    jump_label_that_jumps_elsewhere: JumpLabel, "label:\n    0f1f440000" => "label: e9 @load";
    jump_label_of_two_bytes: JumpLabel, "label:\n    0f1f440000" => "label: 6690";
    jump_label_on_an_alternative: JumpLabel, ">label" => ">alternative";
    jump_label_keyed_by_an_import: Sound, ">>key" => ">>__tracepoint_kfree+8";
    jump_label_on_a_slow_path: IntoCheck,
        ">label >warning" => ">exact+18 >back", "897710" => "", "895714" => "";
    jump_label_keyed_by_code: JumpLabel, ">>key" => ">>entry";
    jump_label_past_a_check: Unchecked, ">label >warning" => ">label >second";
    jump_label_into_a_check: IntoCheck, ">label >warning" => ">label >own";
    jump_label_with_a_frame: FrameMismatch,
        ">label >warning" => ">site >after", "BODY" => "50 sp:8 site: 0f1f440000 58 sp:0 after:";
    after_a_jump_label_that_is_off: StackPointer,
        "label:\n    0f1f440000" => "label: e9 @warning 4889fc";

    alternative_on_a_load: Alternative, ">alternative" => ">load";
    alternative_too_long: Alternative, "0505" => "0805";
    alternative_cut_short: Alternative, "0505" => "0501";
    alternative_as_a_direct_call: Alternative, "7500 0000" => "7500 0200";
    alternative_for_no_feature: Alternative, "7500 0000" => "ffff 0000";
    replacement_that_calls: Alternative, "e9 @resume" => "e8 @resume";
    replacement_from_data: Alternative, ">replacement" => ">key";
    replacement_out_of_step: Alternative, ">replacement" => ">replacement+1";
    replacement_into_an_instruction: IntoInstruction, "e9 @resume" => "e9 @resume+1";
    replacement_past_a_check: Unchecked, "e9 @resume" => "e9 @second";

    ud2_not_listed: Bug, "BODY" => "0f0b";
    warning_on_a_load: Bug, "0109" => "0109 >load >file 2a00 0109";
    warning_with_a_prefix: Bug, "    0f0b" => "660f0b";
    bug_that_is_fatal: Bug, "0109" => "0009";
    warning_with_no_such_taint: Bug, "0109" => "01ff";
    warning_with_a_writable_file: Bug, ">file" => ">key";

    exception_that_pops: Exception, "1100f2ff" => "1000f2ff";
    exception_that_sets_rsp: Exception, "1100f2ff" => "1104f2ff";
    exception_with_flags: Exception, "1100f2ff" => "01100000";
    exception_listed_twice: Exception, "1100f2ff" => "1100f2ff >load >resume 01000000";
    exception_on_a_pop: Exception,
        ">load >resume" => ">pop >pop+1", "BODY" => "50 sp:8 pop: 58 sp:0";
    exception_that_sets_a_saved_register: Unrestored, "1100f2ff" => "1103f2ff";
    exception_past_a_check: Unchecked, ">load >resume" => ">load >second";
    exception_into_a_slow_path: IntoCheck, ">load >resume" => ">load >exact";

    origins_out_of_order: Origins, "$fentry+15" => "$fentry+5";
    origin_after_no_call: Origins, "$fentry+15" => "$resume";
}
