//! Checks: their form, what they cover, and the ways around them.

const SHADOW: &str = "4c8d5f10 49c1eb03 4c031d @__rf_shadow";
const SECOND: &str = "4c8d5f14 e8 @__rf_store4";
const GROUP: &str = "0f84 @back\n";
const USER: &str =
    "4c8d1f e8 @__rf_user4 e8 @__rf_open_user user: 8907 close: e8 @__rf_close_user closed:";
const USER_FAULT: &str = "[__ex_table] >user >close 03000000";

/// Both stores lie in one granule if `%rdi` is aligned.
macro_rules! granule {
    ($test:literal, $runs:literal, $size:literal, $branch:literal) => {
        concat!(
            "0f84 @back ",
            $test,
            " 450fb61b 42803cdd =",
            $runs,
            " ",
            $size,
            " ",
            $branch,
            "\n"
        )
    };
}

cases! {
    one_granule: Sound, GROUP => granule!("40f6c707 0f85 @exact", "__rf_runs", "08", "0f83 @back");
    granule_too_short: Unchecked,
        GROUP => granule!("40f6c707 0f85 @exact", "__rf_runs", "07", "0f83 @back");
    granule_from_another_byte: SlowPath,
        GROUP => granule!("40f6c707 0f85 @exact", "__rf_runs+1", "08", "0f83 @back");
    granule_in_another_table: SlowPath,
        GROUP => granule!("40f6c707 0f85 @exact", "jiffies", "08", "0f83 @back");
    granule_of_another_register: SlowPath,
        GROUP => granule!("40f6c607 0f85 @exact", "__rf_runs", "08", "0f83 @back");
    granule_half_aligned: SlowPath,
        GROUP => granule!("40f6c703 0f85 @exact", "__rf_runs", "08", "0f83 @back");
    unaligned_store_let_through: SlowPath,
        GROUP => granule!("40f6c707 0f85 @back", "__rf_runs", "08", "0f83 @back");
    granule_branch_inverted: SlowPath,
        GROUP => granule!("40f6c707 0f85 @exact", "__rf_runs", "08", "0f82 @back");

    wrong_shift: OutsideCheck, "BODY" => "4c8d1f 49c1eb04 4c031d @__rf_shadow";
    wrong_shadow: TagList, SHADOW => "4c8d5f10 49c1eb03 4c031d @key";
    beside_the_shadow: TagList, SHADOW => "4c8d5f10 49c1eb03 4c031d @__rf_shadow+8";
    address_in_another_register: TagList, SHADOW => "4c8d5710 49c1eb03 4c031d @__rf_shadow";
    shadow_subtracted: TagList, SHADOW => "4c8d5f10 49c1eb03 4c2b1d @__rf_shadow";
    address_loaded: TagList, SHADOW => "4c8b5f10 49c1eb03 4c031d @__rf_shadow";
    flags_restored_unsaved: OutsideCheck, "9c sp:8 4153" => "50 sp:8 4153";
    r11_saved_and_not_restored: SlowPath, "415b sp:8" => "58 sp:8";
    half_a_tag: Check, "6641813bfefe" => "6641813bfe00";
    inverted_branch: Check, "0f85 @slow\n" => "0f84 @slow\n";
    no_group_tag: Sound, "6641813bfdfd 0f84 @back\n" => "", "$slow+4 02000100" => "";
    group_tag_of_another_width: SlowPath, "6641813bfdfd" => "41803bfd";
    slow_path_always_returns: SlowPath, "0f84 @back\n" => "e9 @back\n";
    slow_path_returns_elsewhere: SlowPath, "0f84 @back\n" => "0f84 @second\n";
    slow_path_ends_elsewhere: SlowPath, "e9 @back\n" => "e9 @second\n";
    slow_path_in_another_symbol: SlowPath, "slow:" => "fn:slow";
    slow_path_with_another_helper: SlowPath, SECOND => "4c8d5f14 e8 @__rf_percpu4";
    slow_path_into_a_helper: SlowPath, SECOND => "4c8d5f14 e8 @__rf_store4+9";
    slow_path_without_reload: SlowPath, "4c8b1c24 " => "";
    slow_path_with_another_reload: SlowPath, "4c8b1c24 " => "4c8b1f ";
    slow_path_reloads_what_was_not_saved: SlowPath, "exact:" => "exact: 4c8b1c24";
    group_fault_handled: Sound, "[__ex_table]" => "[__ex_table] >slow >exact 01000000";
    shadow_fault_not_handled: SlowPath, ">own >exact 01000000" => "";
    shadow_fault_skips_the_helper: SlowPath, ">own >exact " => ">own >back ";
    shadow_fault_sets_a_register: SlowPath, ">own >exact 01000000" => ">own >exact 11070000";
    group_fault_skips_the_helper: SlowPath, "[__ex_table]" => "[__ex_table] >slow >back 01000000";

    store_at_the_edge_of_reach: Sound, SECOND => "4c8d5f15 e8 @__rf_store4", "895714" => "895715";
    store_out_of_reach: SlowPath, SECOND => "4c8d5f16 e8 @__rf_store4", "895714" => "895716";
    store_before_the_check: SlowPath, SECOND => "4c8d5f0f e8 @__rf_store4", "895714" => "89570f";
    check_of_another_register: SlowPath, SHADOW => "4c8d5e10 49c1eb03 4c031d @__rf_shadow";
    store_missing_from_the_slow_path: Unchecked, SECOND => "";
    store_wider_than_its_helper: Unchecked, SECOND => "4c8d5f14 e8 @__rf_store2";
    store_from_another_register: Unchecked, "895714" => "895614";
    store_with_an_index: Unchecked, "895714" => "89540714";
    store_with_a_symbol: Unchecked, "895714" => "8997 =jiffies+20";
    store_through_gs: Unchecked, "895714" => "65895714";
    store_that_forgets_the_saves: Unchecked, "42884c1c08" => "42884c1c18";
    store_through_clobbered_r11: Unchecked, "BODY" => "4d8d1b e8 @__rf_store4 418903";

    word_from_its_register: Sound, SECOND => "4c8d5f10 e8 @__rf_word2", "895714" => "48895710";
    word_from_another_register: Unchecked,
        SECOND => "4c8d5f10 e8 @__rf_word1", "895714" => "48895710";
    word_changed_since: Unchecked,
        SECOND => "4c8d5f10 e8 @__rf_word2", "895714" => "ffc2 48895710";
    word_added: Unchecked, SECOND => "4c8d5f10 e8 @__rf_word2", "895714" => "48015710";
    half_a_word: Unchecked, SECOND => "4c8d5f10 e8 @__rf_word2";
    null_word: Sound, SECOND => "4c8d5f10 e8 @__rf_null8", "895714" => "48c74710 00000000";
    word_that_is_not_null: Unchecked,
        SECOND => "4c8d5f10 e8 @__rf_null8", "895714" => "48c74710 01000000";
    word_not_pushed: SlowPath, SECOND => "4c8d5f10 e8 @__rf_pushed8", "895714" => "";

    other_work_before_the_store: Sound, "second:" => "second: ffc2";
    register_changed: Unchecked, "second:" => "second: ffc7";
    register_changed_by_the_store: Unchecked, "897710" => "877f10";
    call_before_the_store: Unchecked, "second:" => "second: e8 @__rf_call.kfree";
    warning_before_the_store: Unchecked,
        "second:" => "second: 0f0b", "0109" => "0109 >second >file 2a00 0109";
    jump_label_before_the_store: Unchecked,
        "second:" => "second: 0f1f440000", ">label >warning" => ">second >check";
    symbol_before_the_store: Unchecked, "second:" => "sym:second";
    branch_to_the_store: Unchecked, "check:" => "0f84 @back check:";
    branch_to_the_check: Sound, "check:" => "0f84 @check check:";
    branch_into_the_check: IntoCheck, "check:" => "0f84 @own check:";
    branch_to_the_restores: IntoCheck, "BODY" => "0f84 @back2";
    symbol_in_the_check: IntoCheck, "own:" => "sym:own";
    falls_into_the_slow_path: IntoCheck, "e9 @__rf_call.two_stores" => "";
    exception_in_the_check: IntoCheck, ">load >resume" => ">exact >check";

    slow_path_inside_an_earlier_check: SlowPath,
        "6641813bfdfd 0f84 @back\n" => "",
        "$slow+4 02000100" => "",
        "0f85 @slow\n" => "0f85 @early\n",
        ">own >exact " => ">own >early ",
        "check:" => "e9 @check early: 4c8d5f10 e8 @__rf_store8 e9 @back check:";
    helper_alone: OutsideCheck, "BODY" => "e8 @__rf_store8";
    popf_alone: OutsideCheck, "BODY" => "50 sp:8 9d sp:0";

    rep_of_another_size: Unchecked, "__rf_rep8" => "__rf_rep4";
    rep_with_a_new_count: Unchecked, "f348ab" => "ffc1 f348ab";
    rep_with_a_new_address: Unchecked, "f348ab" => "ffc7 f348ab";
    rep_twice: Unchecked, "f348ab" => "f348ab f348ab";
    repne_checked_as_one_store: Unchecked, "BODY" => "4c8d1f e8 @__rf_store1 f2aa";
    bit_in_the_operand: Sound, "BODY" => "4c8d1f e8 @__rf_store4 0fba2f03";
    bit_offset_not_pushed: OutsideCheck, "56 sp:8 4c8d1f" => "5e sp:8 4c8d1f";
    bit_offset_in_rsp: OutsideCheck, "56 sp:8 4c8d1f" => "54 sp:8 4c8d1f", "480fab37" => "480fab27";
    bit_with_another_offset: Unchecked, "480fab37" => "480fab17";
    bit_with_a_new_offset: Unchecked, "480fab37" => "ffc6 480fab37";
    bit_checked_as_a_store: Unchecked, "BODY" => "4c8d1f e8 @__rf_store8 480fab37";
    bit_offset_left_on_the_stack: OutsideCheck, "488d642408 sp:0" => "";
    per_cpu_checked_as_a_store: Unchecked, "__rf_percpu4" => "__rf_store4";
    port_of_another_size: Unchecked, "__rf_port1 ee" => "__rf_port1 ef";
    port_of_another_number: Unchecked, "e580" => "e581";
    port_changed: Unchecked, "__rf_port1 ee" => "__rf_port1 ffc2 ee";
    port_relocated: OutsideCheck, "41bb80000000" => "41bb =jiffies", "e580" => "e500";

    string_from_a_port: Sound, "BODY" => "440fb7da e8 @__rf_port1 e8 @__rf_rep1 f36c";
    string_from_an_unchecked_port: Unchecked, "BODY" => "e8 @__rf_rep1 f36c";
    unchecked_string_from_a_port: Unchecked, "BODY" => "440fb7da e8 @__rf_port1 f36c";
    string_to_an_unchecked_port: Unchecked, "BODY" => "f36e";
    branch_between_two_checks: Unchecked,
        "BODY" => "0f84 @mid 440fb7da e8 @__rf_port1 mid: e8 @__rf_rep1 f36c";

    user_store: Sound, "BODY" => USER, "[__ex_table]" => USER_FAULT;
    user_store_unchecked: Unchecked,
        "BODY" => USER, "[__ex_table]" => USER_FAULT, "4c8d1f e8 @__rf_user4" => "";
    user_memory_open_after_a_fault: UserAccess,
        "BODY" => USER, "[__ex_table]" => "[__ex_table] >user >closed 03000000";
    user_store_without_a_fixup: UserAccess, "BODY" => USER;
    user_memory_open_for_two_instructions: UserAccess,
        "BODY" => USER, "[__ex_table]" => USER_FAULT, "user: 8907" => "user: 8907 90";
    user_memory_open_in_a_call: UserAccess,
        "BODY" => USER, "[__ex_table]" => USER_FAULT, "user: 8907" => "user: e8 @__rf_call.kfree";
    user_memory_open_at_a_jump_label: UserAccess,
        "BODY" => USER, "[__ex_table]" => USER_FAULT, "user: 8907" => "user: 0f1f440000",
        ">label >warning" => ">user >closed";

    preempt_count_with_an_immediate: Sound, "BODY" => "658105 @pcpu_hot+4 00020000";
    preempt_count_overwritten: Unchecked, "BODY" => "658905 @pcpu_hot+8";
    preempt_count_too_wide: Unchecked, "BODY" => "6548ff05 @pcpu_hot+8";
    beside_the_preempt_count: Unchecked, "BODY" => "65ff05 @pcpu_hot+12";
    another_per_cpu_count: Unchecked, "BODY" => "65ff05 @numa_node+8";

    tag_not_listed: TagList, "$slow+4 02000100" => "";
    tag_of_another_kind: TagList, "$slow+4 02000100" => "$slow+4 02000000";
    code_listed_as_a_tag: TagList, "$tag+3 04000000" => "$tag+3 04000000 $load 01000000";
}
