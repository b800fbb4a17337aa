//! Functions that are not read: those in assembly or patched at boot, and the allocators.

use ringfence_kmod::effects::{Counter, Use};

use crate::Summary;
use crate::value::{FRESH, Value};

/// Does nothing with its arguments.
pub const INERT: Summary = Summary {
    uses: [Use::of(0); 7],
    stacked: 0,
    result: Some(Value::UNKNOWN),
};

fn using(argument: usize, how: Use) -> Summary {
    let mut summary = INERT;
    summary.uses[argument] = how;
    summary
}

fn filling(counter: u8) -> Summary {
    let counter = Some(Counter::bytes(counter));
    using(
        0,
        Use {
            counter,
            ..Use::of(0)
        },
    )
}

pub fn summary(name: &str) -> Option<Summary> {
    let returning = |result, summary| Summary { result, ..summary };
    Some(
        match name.trim_start_matches('_').trim_end_matches("_noprof") {
            "memcpy" | "memmove" | "memset" | "strncpy" => {
                returning(Some(Value::origin(0)), filling(2))
            }
            "copy_from_user" | "strncpy_from_user" | "strscpy" | "sized_strscpy"
            | "memcpy_fromio" | "memcpy_toio" | "memset_io" => filling(2),
            "snprintf" | "scnprintf" | "vsnprintf" | "vscnprintf" | "get_random_bytes" => {
                filling(1)
            }
            "kmalloc"
            | "kmalloc_node"
            | "kmalloc_cache"
            | "kmalloc_cache_node"
            | "kmalloc_trace"
            | "kmalloc_node_trace"
            | "kmalloc_large"
            | "kmalloc_large_node"
            | "kmalloc_node_track_caller" => returning(Some(Value::origin(FRESH)), INERT),
            "kfree" | "kfree_sensitive" | "kvfree" | "vfree" | "krealloc" | "free_pages"
            | "free_percpu" | "mempool_free" | "folio_put" => using(0, Use::of(Use::FREED)),
            "kmem_cache_free" | "kvfree_call_rcu" => using(1, Use::of(Use::FREED)),
            "panic" | "stack_chk_fail" | "fortify_panic" | "do_exit" => returning(None, INERT),
            // These keep only what is constant.
            "kstrdup_const" | "kvasprintf_const" => INERT,
            // These write only to user space or to the log.
            "copy_to_user"
            | "printk"
            | "warn_printk"
            | "dev_printk"
            | "dev_err"
            | "dev_warn"
            | "dev_info"
            | "dev_notice"
            | "dev_crit"
            | "dynamic_pr_debug"
            | "dynamic_dev_dbg"
            | "dump_stack"
            | "check_object_size"
            | "list_add_valid_or_report"
            | "list_del_entry_valid_or_report"
            | "list_add_valid"
            | "list_del_entry_valid"
            | "schedule"
            | "cond_resched"
            | "SCT__cond_resched"
            | "SCT__might_resched"
            | "SCT__preempt_schedule" => INERT,
            _ => return None,
        },
    )
}
