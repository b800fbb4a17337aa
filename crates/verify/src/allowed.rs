//! The instructions that a checked module may contain.

use iced_x86::{CpuidFeature, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::Rule;

pub fn check(instruction: &Instruction, bytes: &[u8]) -> Result<(), Rule> {
    use FlowControl::*;
    let allowed = match instruction.flow_control() {
        Return | IndirectBranch | IndirectCall => return Err(Rule::IndirectBranch),
        Call | UnconditionalBranch | ConditionalBranch => is_plain_branch(bytes),
        _ => {
            (is_integer(instruction.mnemonic()) || is_vector(instruction))
                && has_plain_operands(instruction)
        }
    };
    allowed.then_some(()).ok_or(Rule::Instruction)
}

/// Intel and AMD disagree on the length of a branch with a size prefix, so
/// branches are known by their bytes. Compilers pad some with `cs`.
fn is_plain_branch(bytes: &[u8]) -> bool {
    matches!(
        bytes.strip_prefix(&[0x2e]).unwrap_or(bytes),
        [0xe8 | 0xe9 | 0xeb | 0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..]
    )
}

/// No segment, control or debug register, and no segment with a base but `%gs`.
fn has_plain_operands(instruction: &Instruction) -> bool {
    instruction.segment_prefix() != Register::FS
        && (0..instruction.op_count()).all(|operand| {
            let register = instruction.op_register(operand);
            instruction.op_kind(operand) != OpKind::Register
                || register.is_gpr()
                || register.is_vector_register()
                || register.is_k()
        })
}

/// Extensions that only compute, load and store.
fn is_vector(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    instruction.cpuid_features().iter().all(|feature| {
        matches!(
            feature,
            SSE | SSE2
                | SSE3
                | SSSE3
                | SSE4_1
                | SSE4_2
                | AVX
                | AVX2
                | FMA
                | AES
                | VAES
                | PCLMULQDQ
                | VPCLMULQDQ
                | SHA
                | GFNI
                | AVX512F
                | AVX512VL
                | AVX512BW
                | AVX512DQ
        )
    })
}

#[rustfmt::skip]
fn is_integer(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        // Moves.
        Mov | Movzx | Movsx | Movsxd | Movbe | Lea | Xchg | Bswap
        | Cbw | Cwde | Cdqe | Cwd | Cdq | Cqo
        | Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl
        | Cmovle | Cmovne | Cmovno | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs
        | Seta | Setae | Setb | Setbe | Sete | Setg | Setge | Setl
        | Setle | Setne | Setno | Setnp | Setns | Seto | Setp | Sets
        // Arithmetic.
        | Add | Adc | Adcx | Adox | Sub | Sbb | Inc | Dec | Neg | Cmp
        | Mul | Mulx | Imul | Div | Idiv | Xadd | Cmpxchg | Cmpxchg8b | Cmpxchg16b
        // Bits.
        | And | Andn | Or | Xor | Not | Test | Shl | Sal | Shr | Sar | Shld | Shrd
        | Shlx | Shrx | Sarx | Rol | Ror | Rorx | Rcl | Rcr | Bt | Bts | Btr | Btc
        | Bsf | Bsr | Tzcnt | Lzcnt | Popcnt | Bextr | Blsi | Blsmsk | Blsr | Bzhi | Pdep | Pext
        // Flags. Without `std`, string stores always run upwards.
        | Clc | Stc | Cmc | Cld | Lahf | Sahf
        // Strings.
        | Movsb | Movsw | Movsd | Movsq | Stosb | Stosw | Stosd | Stosq
        | Lodsb | Lodsw | Lodsd | Lodsq | Cmpsb | Cmpsw | Cmpsd | Cmpsq
        | Scasb | Scasw | Scasd | Scasq
        // Hints, and questions to the processor.
        | Nop | Pause | Endbr64 | Prefetchw | Clflush | Clflushopt | Clwb | Serialize
        | Wbinvd | Rdpmc | Cpuid | Rdtsc | Rdtscp | Rdpid | Rdrand | Rdseed
        // What `local_irq_disable` and `local_irq_enable` become. Neither reaches memory.
        | Cli | Sti
        // Each of these has rules of its own.
        | Push | Pop | Pushfq | Popfq | Leave | In | Out | Ud2 | Int3
        | Insb | Insw | Insd | Outsb | Outsw | Outsd
    )
}
