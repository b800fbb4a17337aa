//! The stack pointer, saved registers, frame tags and unwinding.

const TAG: &str = "4c8d1c24 49c1eb03";
const CLEAR: &str = "4c8d5c2400 49c1eb03 4c031d @__rf_shadow 41c70300000000";
const MOVED: &str = "50 sp:8 48891c24 31db kept: 488b1c24 58 sp:0";

cases! {
    stack_from_a_register: StackPointer, "BODY" => "4889fc";
    stack_of_variable_size: StackPointer, "BODY" => "4829c4";
    stack_of_relocated_size: StackPointer, "BODY" => "4881ec =jiffies";
    stack_exchanged: StackPointer, "BODY" => "4894";
    stack_cut_to_32_bits: StackPointer, "BODY" => "83ec08";
    stack_popped: StackPointer, "BODY" => "50 sp:8 5c";
    stack_misaligned: StackPointer, "BODY" => "4883ec04";
    short_push: StackPointer, "BODY" => "6650";
    return_address_popped: StackPointer, "BODY" => "58";
    stack_kept_in_a_saved_register: Sound, "BODY" => "53 sp:8 4889e3 e8 @entry 4889dc 5b sp:0";
    stack_kept_across_a_call: StackPointer, "BODY" => "4889e0 e8 @entry 4889c4";
    stack_kept_in_r11_across_a_check: StackPointer, "BODY" => "4989e3 e8 @__rf_rep1 4c89dc";
    stack_kept_on_one_path: StackPointer, "BODY" => "4889e0 7402 31c0 4889c4";
    stack_lost_in_a_loop: StackPointer, "BODY" => "4889e0 top: 4889c4 31c0 0f84 @top";
    stack_read_through_gs: StackPointer,
        "4c8b55f8 orc:000000004602" => "654c8b55f8",
        "c9 orc:000000000602" => "",
        "498d62f8 sp:0" => "498d62f8";
    largest_frame: Sound, "90 BODY" => "e8 @__rf_stack4 4881ecf80f0000 sp:4088 4881c4f80f0000 sp:0";
    largest_unasked_frame: Sound, "BODY" => "4881ec00040000 sp:1024 4881c400040000 sp:0";
    frame_not_asked_for: Headroom, "BODY" => "4881ec08040000 sp:1032 4881c408040000 sp:0";
    frame_larger_than_asked: Headroom,
        "90 BODY" => "e8 @__rf_stack1 4881ec08040000 sp:1032 4881c408040000 sp:0";
    frame_asked_for_too_late: Headroom,
        "BODY" => "e8 @__rf_stack2 4881ec08040000 sp:1032 4881c408040000 sp:0";
    deep_chain: Headroom, "BODY" => "4881ec00040000 sp:1024 e8 @entry 4881c400040000 sp:0";
    recursion: Headroom, "BODY" => "e8 @scratch";
    recursion_that_asks: Sound, "90 BODY" => "e8 @__rf_stack1 e8 @scratch";
    endless_tail_calls: Sound, "BODY" => "0f84 @scratch";
    frame_of_a_page: FrameSize, "BODY" => "4881ec00100000";
    frame_of_a_page_with_its_gap: FrameSize, "4883ec10" => "4881ecd00f0000";
    masked_stack: StackPointer, "4883e4e0" => "4883e4e8";
    realigned_to_a_page: StackPointer, "4883e4e0" => "4881e400f0ffff";
    realigned_again_later: Sound, "498d62f8 sp:0" => "498d62f8 4883e4e0 498d62f8 sp:0";
    stack_lowered_across_the_gap: StackPointer, "498d62f8 sp:0" => "498d62f0 498d62f8 sp:0";
    another_register_masked: Sound, "BODY" => "4883e0f0 4883e0f0";
    stack_offset_cut_to_32_bits: StackPointer, "BODY" => "8d0424 4889c4";
    realigned_twice: StackPointer, "4883ec10" => "4883e4f0";
    stack_across_the_gap: StackPointer, "498d62f8" => "488d642410";
    stack_from_an_old_gap: StackPointer, "498d62f8 sp:0" => "4889e0 498d62f8 sp:0 4889c4";

    saved_by_a_move: Sound, "BODY" => MOVED;
    moved_save_overwritten: FrameStore, "BODY" => MOVED, "31db kept:" => "31db 88442407";
    moved_save_of_half_a_register: Unrestored, "BODY" => MOVED, "48891c24" => "891c24";
    moved_save_of_a_changed_register: Unrestored, "BODY" => MOVED, "48891c24" => "ffc3 48891c24";
    moved_save_as_an_argument: StackArguments,
        "BODY" => MOVED, "kept:" => "e8 @writes_argument";
    moved_save_among_tags: Unrestored,
        "4889fb 48897c2418" => "4c89642410 4531e4 4c8b642410";

    paths_of_two_heights: FrameMismatch, "BODY" => "7401 50";
    jump_into_another_function: FrameMismatch, "BODY" => "0f84 @resume";
    return_with_a_frame: Unrestored, "BODY" => "50 sp:8";
    tail_call_with_a_frame: Unrestored, "BODY" => "50 sp:8 0f84 @entry 58 sp:0";
    saved_register_changed: Unrestored, "BODY" => "41b701";
    saved_registers_swapped: Unrestored, "BODY" => "53 sp:8 4154 sp:16 5b sp:8 415c sp:0";
    saved_register_loaded_from_elsewhere: Unrestored, "BODY" => "488b1f";
    half_a_register_restored: Unrestored, "BODY" => "53 sp:8 8b1c24 58 sp:0";
    saved_on_one_path: Unrestored, "BODY" => "7403 53 sp:8 eb01 sp:0 50 sp:8 5b sp:0";
    saved_below_the_stack: Unrestored, "BODY" => "53 sp:8 31db 4883c408 sp:0 50 sp:8 5b sp:0";

    store_on_the_return_address: FrameStore, "BODY" => "88442407";
    store_on_a_saved_register: FrameStore, "48897c2418" => "48897c2419";
    store_on_the_saved_stack: FrameStore, "48897df0" => "48897df8";
    store_below_the_stack: FrameStore, "BODY" => "48894424f8";
    barrier_that_adds: FrameStore, "f0834424fc00" => "f0834424fc01";
    barrier_that_clears: FrameStore, "f0834424fc00" => "f0836424fc00";
    barrier_elsewhere: FrameStore, "f0834424fc00" => "f0834424f000";
    store_above_a_saved_register: Sound, "BODY" => "50 sp:8 53 sp:16 88442408 5b sp:8 58 sp:0";
    store_on_a_pushed_address: Sound, "BODY" => "488d442408 50 sp:8 880424 58 sp:0";
    store_through_unknown_rbp: FrameStore, "BODY" => "894500";
    store_across_the_gap: FrameStore, "48897df0" => "48897d18";

    entry_writes_arguments: StackArguments, "resume:" => "88442408 resume:";
    entry_hands_on_arguments: StackArguments, "resume:" => "0f84 @writes_argument resume:";
    caller_without_arguments: StackArguments, "BODY" => "e8 @writes_argument";
    argument_on_a_saved_register: StackArguments, "48897c2420" => "48897c2421";
    arguments_after_a_tail_call: StackArguments,
        "BODY" => "e9 @writes_argument", "resume:" => "e8 @scratch resume:";

    tag_on_a_saved_register: TagPlace, TAG => "4c8d5c2408 49c1eb03";
    tag_on_the_callers_frame: TagPlace, TAG => "4c8d5c2428 49c1eb03";
    tag_below_the_stack: TagPlace, TAG => "4c8d5c24f8 49c1eb03";
    tag_between_words: TagPlace,
        "4883ec20 sp:40" => "4883ec28 sp:48", "fault: sp:40" => "fault: sp:48",
        TAG => "4c8d5c2404 49c1eb03";
    tag_off_the_stack: Tagging, TAG => "4c8d1f 49c1eb03";
    tag_of_another_domain: Check, "41c703fefefefe" => "41c70301010101";
    clearing_with_a_relocation: Check, "41c70300000000" => "41c703 =jiffies";
    tag_fault_not_handled: Tagging, ">tag >fault 01000000" => "";
    clearing_fault_resumes_elsewhere: Tagging,
        "41c70300000000" => "clear: 41c70300000000",
        ">load >resume 1100f2ff" => ">clear >resume 01000000";
    fault_stub_of_two_taggings: Tagging,
        "41c70300000000" => "clear: 41c70300000000",
        ">load >resume 1100f2ff" => ">clear >fault 01000000";
    tag_fault_calls_elsewhere: Tagging, "@__rf_frame_fault" => "@__rf_call.kfree";
    tag_fault_skips_the_address: Tagging, "e9 @retry" => "e9 @tag";
    tags_never_cleared: TagBalance, CLEAR => "";
    tags_half_cleared: TagBalance, "41c70300000000" => "6641c7030000";
    tags_cleared_twice: TagBalance, "41c70300000000" => "41c70300000000 41c60300";
    tags_cleared_on_one_path: FrameMismatch,
        "e8 @writes_argument" => "0f84 @out", "4883c420" => "out: 4883c420";
    check_outlives_the_tags: Unchecked,
        "e8 @writes_argument" => "4c8d1f e8 @__rf_store4", "4883c420" => "8907 4883c420";

    push_without_an_entry: Orc, "BODY" => "50 58";
    save_without_an_entry: Orc, "9c sp:8 4153" => "9c 4153";
    slow_path_without_an_entry: Orc, "slow2: sp:16" => "slow2:";
    fault_stub_without_an_entry: Orc, "fault: sp:40" => "fault:";
    no_entry_at_all: Orc, "fn:entry sp:0" => "fn:entry";
    entry_of_another_type: Orc, "BODY" => "orc:080000000503 90 sp:0";
    entries_that_disagree: Orc, "BODY" => "sp:0 sp:8 90 sp:0";
    entries_that_agree: Sound, "BODY" => "sp:0 sp:0";
    undefined_entry_in_reached_code: Orc, "BODY" => "orc:000000000000 90 sp:0";
    entry_past_the_code: IntoInstruction, "end: orc:000000000000" => "sp:0";
    undefined_entry_beside_another: Sound, "BODY" => "sp:0 orc:000000000000";
    saved_rbp_described: Sound, "BODY" => "55 orc:1000f0ff1502 31ed 5d sp:0";
    saved_rbp_not_described: Orc, "BODY" => "55 sp:8 31ed 5d sp:0";
    saved_rbp_in_another_slot: Orc, "BODY" => "55 orc:1000e8ff1502 31ed 5d sp:0";
    realigned_frame_in_another_slot: Orc, "orc:f8ff00004802" => "orc:f0ff00004802";
    entry_in_an_instruction: IntoInstruction, "BODY" => "66 sp:0 90";
    tables_of_two_lengths: TableShape, "[.comment]" => "[.orc_unwind] 080000000502 [.comment]";
}
