//! Where each version of Ruby keeps the fields that are read, as offsets in bytes on a 64-bit machine.
//!
//! Only what differs between versions is here, with the fields' names in C. What is the same in all of them is a
//! constant beside the code that reads it. Offsets that move between patch releases are worked out in the process.

#[derive(Clone, Copy)]
pub struct Layout {
    pub threads: ThreadLayout,
    /// The size of `rb_control_frame_t`
    pub frame_bytes: u64,
    /// `rb_control_frame_t.jit_return`
    pub jit_return: Option<u64>,
    /// `rb_iseq_constant_body.insns_info`
    pub line_info: u64,
    /// The size of `iseq_insn_info_entry`
    pub line_entry_bytes: u64,
    /// Whether `first_lineno` is a tagged integer, rather than an `int`.
    pub is_first_line_tagged: bool,
    /// Whether a string that lies in its object has its length in the object's flags.
    pub has_length_in_flags: bool,
    /// `tLAST_OP_ID`
    pub last_operator_id: u64,
    /// From 3.3 on a class holds its own name, and a method's name starts with it.
    pub classes: Option<ClassLayout>,
}

#[derive(Clone, Copy)]
pub struct ThreadLayout {
    pub list: ThreadList,
    /// `rb_thread_t.ec`
    pub context: u64,
    /// `rb_thread_t.nt`, if the `pthread_t` is kept there and not in the thread
    pub native_thread: Option<u64>,
    /// `thread_id`
    pub pthread: u64,
    /// `rb_execution_context_t.thread_ptr`
    pub context_thread: u64,
}

#[derive(Clone, Copy)]
pub enum ThreadList {
    /// `rb_vm_t.living_threads`
    InMachine {
        head: u64,
    },
    InEachRactor,
}

/// Offsets from the start of a class object, which its `rb_classext_t` follows.
#[derive(Clone, Copy)]
pub struct ClassLayout {
    /// `classpath`
    pub name: u64,
    /// `attached_object`
    pub attached: u64,
    /// `FL_SINGLETON`
    pub singleton_flag: u64,
}

const RUBY_2_6: Layout = Layout {
    threads: ThreadLayout {
        list: ThreadList::InMachine { head: 312 },
        context: 32,
        native_thread: None,
        pthread: 72,
        context_thread: 56,
    },
    frame_bytes: 56,
    jit_return: None,
    line_info: 120,
    line_entry_bytes: 8,
    is_first_line_tagged: true,
    has_length_in_flags: true,
    last_operator_id: 164,
    classes: None,
};

const RUBY_2_7: Layout = Layout { last_operator_id: 168, ..RUBY_2_6 };

const RUBY_3_0: Layout = Layout {
    threads: ThreadLayout { list: ThreadList::InEachRactor, context: 40, pthread: 80, ..RUBY_2_7.threads },
    ..RUBY_2_7
};

const RUBY_3_1: Layout = Layout {
    threads: ThreadLayout { context_thread: 48, ..RUBY_3_0.threads },
    frame_bytes: 64,
    jit_return: Some(56),
    line_entry_bytes: 12,
    last_operator_id: 169,
    ..RUBY_3_0
};

const RUBY_3_2: Layout = Layout {
    threads: ThreadLayout { context: 48, native_thread: Some(40), pthread: 8, ..RUBY_3_1.threads },
    line_info: 112,
    is_first_line_tagged: false,
    has_length_in_flags: false,
    ..RUBY_3_1
};

const RUBY_3_3: Layout = Layout {
    threads: ThreadLayout { pthread: 16, ..RUBY_3_2.threads },
    frame_bytes: 56,
    jit_return: Some(48),
    classes: Some(ClassLayout { name: 152, attached: 128, singleton_flag: 1 << 12 }),
    ..RUBY_3_2
};

const RUBY_3_4: Layout = Layout {
    last_operator_id: 170,
    classes: Some(ClassLayout { name: 152, attached: 128, singleton_flag: 1 << 13 }),
    ..RUBY_3_3
};

const RUBY_4_0: Layout = Layout {
    last_operator_id: 171,
    classes: Some(ClassLayout { name: 152, attached: 136, singleton_flag: 1 << 13 }),
    ..RUBY_3_4
};

impl Layout {
    pub fn of(major: u32, minor: u32) -> Option<Self> {
        match (major, minor) {
            // Their list of threads comes after locks, whose size depends on the machine.
            (2, _) if !cfg!(target_arch = "x86_64") => None,
            (2, 6) => Some(RUBY_2_6),
            (2, 7) => Some(RUBY_2_7),
            (3, 0) => Some(RUBY_3_0),
            (3, 1) => Some(RUBY_3_1),
            (3, 2) => Some(RUBY_3_2),
            (3, 3) => Some(RUBY_3_3),
            (3, 4) => Some(RUBY_3_4),
            (4, 0) => Some(RUBY_4_0),
            _ => None,
        }
    }
}
