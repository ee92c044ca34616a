//! The part of the JVM Tool Interface that the agent uses, under the names of its specification.
//!
//! The JDK declares all of this in `jvmti.h`, `jvmticmlr.h` and `jni.h`. Nothing in them ever moves: a new version
//! only adds at the ends of its tables.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;

const JVMTI_VERSION_1_0: c_int = 0x3001_0000;
const JVMTI_DISABLE: c_int = 0;
const JVMTI_ENABLE: c_int = 1;
const JVMTI_CMLR_INLINE_INFO: c_int = 2;

/// What a function of either interface returns: a `jvmtiError`, or a JNI status.
#[repr(transparent)]
#[must_use]
struct Status(c_int);

/// A function failed. The agent can do nothing about it but go without the answer, so the reason is not kept.
pub struct Failed;

impl Status {
    fn check(self) -> Result<(), Failed> {
        if self.0 == 0 { Ok(()) } else { Err(Failed) }
    }
}

/// The position of a function in the JVMTI function table. The specification counts from one.
#[derive(Clone, Copy)]
enum Function {
    SetEventNotificationMode = 2,
    Deallocate = 47,
    GetClassSignature = 48,
    GetSourceFileName = 50,
    GetClassMethods = 52,
    GetMethodName = 64,
    GetLineNumberTable = 70,
    GetLoadedClasses = 78,
    GetVersionNumber = 88,
    SetTag = 107,
    ForceGarbageCollection = 108,
    SetEventCallbacks = 122,
    GenerateEvents = 123,
    AddCapabilities = 142,
    SetHeapSamplingInterval = 156,
}

/// A `jvmtiEvent`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ClassPrepare = 56,
    CompiledMethodLoad = 68,
    DynamicCodeGenerated = 70,
    ObjectFree = 83,
    SampledObjectAlloc = 86,
}

/// The position of a bit in `jvmtiCapabilities`. The specification's names begin with `can_`.
#[derive(Clone, Copy)]
pub enum Capability {
    TagObjects = 0,
    GetSourceFileName = 11,
    GetLineNumbers = 12,
    GetSourceDebugExtension = 13,
    GenerateCompiledMethodLoadEvents = 27,
    GenerateObjectFreeEvents = 32,
    GenerateSampledObjectAllocEvents = 43,
}

/// A pointer that the JVM hands to a callback, and that the agent has no use for.
pub type Unused = *const c_void;

/// A `jclass`. It is valid until the callback in which it was obtained returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Class(*const c_void);

/// A `jobject`, which is valid for as long as a [`Class`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object(*const c_void);

/// A `jmethodID`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Method(*const usize);

impl Method {
    pub fn id(self) -> usize {
        self.0 as usize
    }

    /// The address of HotSpot's own record of the method, which is what an interpreted frame holds.
    ///
    /// # Safety
    /// The method's class must still be loaded, and the JVM must be one whose ids are pointers.
    pub unsafe fn hotspot_address(self) -> usize {
        // SAFETY: in HotSpot, a method's id points to a word that holds this address while the class is loaded.
        unsafe { *self.0 }
    }
}

/// A `jvmtiLineNumberEntry`: the bytecode at which a line of source begins.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LineNumberEntry {
    pub start_location: i64,
    pub line_number: c_int,
}

/// The `JavaVM*` that an agent is given when it is loaded.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct JavaVm(&'static &'static InvokeInterface);

// SAFETY: the table never changes, and any thread may call its functions.
unsafe impl Sync for InvokeInterface {}

/// `JNIInvokeInterface_`.
#[repr(C)]
struct InvokeInterface {
    reserved: [Unused; 3],
    destroy_java_vm: Unused,
    attach_current_thread: Unused,
    detach_current_thread: extern "C" fn(JavaVm) -> Status,
    get_env: unsafe extern "C" fn(JavaVm, environment: &mut Option<Jvmti>, version: c_int) -> Status,
    attach_current_thread_as_daemon: extern "C" fn(JavaVm, jni: &mut Unused, arguments: Unused) -> Status,
}

impl JavaVm {
    /// Runs `work` on a thread that the JVM did not start.
    pub fn while_attached(self, work: impl FnOnce() -> Result<(), Failed>) -> Result<(), Failed> {
        (self.0.attach_current_thread_as_daemon)(self, &mut std::ptr::null(), std::ptr::null()).check()?;
        let result = work();
        let _ = (self.0.detach_current_thread)(self).check();
        result
    }

    pub fn get_env(self) -> Result<Jvmti, Failed> {
        let mut environment = None;
        // SAFETY: the JVM writes one pointer, and an `Option<Jvmti>` is laid out as a pointer that may be null.
        unsafe { (self.0.get_env)(self, &mut environment, JVMTI_VERSION_1_0) }.check()?;
        environment.ok_or(Failed)
    }
}

/// A `jvmtiEnv*`, which points to a pointer to the function table. Only the JVM makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jvmti(&'static *const *const c_void);

// SAFETY: an environment works across threads, and its table never changes.
unsafe impl Send for Jvmti {}

/// A string that a function allocates for its caller. `None` tells it that the string is not wanted.
type StringOut<'a> = Option<&'a mut *const c_char>;

impl Jvmti {
    pub fn add_capabilities(self, capabilities: &[Capability]) -> Result<(), Failed> {
        type AddCapabilities = unsafe extern "C" fn(Jvmti, capabilities: &[u32; 4]) -> Status;
        let mut bits = [0; 4];
        for &capability in capabilities {
            let position = capability as usize;
            bits[position / 32] |= 1 << (position % 32);
        }
        // SAFETY: the type is the specification's. On a little-endian machine, C fills a bit field from its lowest bit.
        unsafe { self.function::<AddCapabilities>(Function::AddCapabilities)(self, &bits) }.check()
    }

    pub fn set_event_callbacks(self, callbacks: &EventCallbacks) -> Result<(), Failed> {
        type SetEventCallbacks = unsafe extern "C" fn(Jvmti, callbacks: *const *const c_void, size: c_int) -> Status;
        let table = callbacks.table();
        let size = size_of_val(&table) as c_int;
        // SAFETY: the type is the specification's. The JVM copies `size` bytes at most, and takes later callbacks to be null.
        unsafe { self.function::<SetEventCallbacks>(Function::SetEventCallbacks)(self, table.as_ptr(), size) }.check()
    }

    pub fn enable_event(self, event: Event) -> Result<(), Failed> {
        self.set_event_notification_mode(JVMTI_ENABLE, event)
    }

    pub fn disable_event(self, event: Event) -> Result<(), Failed> {
        self.set_event_notification_mode(JVMTI_DISABLE, event)
    }

    fn set_event_notification_mode(self, mode: c_int, event: Event) -> Result<(), Failed> {
        type SetMode = unsafe extern "C" fn(Jvmti, mode: c_int, Event, thread: *const c_void, ...) -> Status;
        // SAFETY: the type is the specification's, and a null thread stands for all of them.
        unsafe { self.function::<SetMode>(Function::SetEventNotificationMode)(self, mode, event, ptr::null()) }.check()
    }

    /// Has the JVM send the events that it would have sent, had they been enabled from the start.
    pub fn generate_events(self, event: Event) -> Result<(), Failed> {
        type GenerateEvents = unsafe extern "C" fn(Jvmti, Event) -> Status;
        // SAFETY: the type is the specification's.
        unsafe { self.function::<GenerateEvents>(Function::GenerateEvents)(self, event) }.check()
    }

    /// The JVM must have granted [`Capability::GenerateSampledObjectAllocEvents`]. An older one lacks this function.
    pub fn set_heap_sampling_interval(self, mean_bytes: c_int) -> Result<(), Failed> {
        type SetInterval = unsafe extern "C" fn(Jvmti, mean_bytes: c_int) -> Status;
        // SAFETY: the type is the specification's.
        unsafe { self.function::<SetInterval>(Function::SetHeapSamplingInterval)(self, mean_bytes) }.check()
    }

    pub fn set_tag(self, object: Object, tag: u64) -> Result<(), Failed> {
        type SetTag = unsafe extern "C" fn(Jvmti, Object, tag: u64) -> Status;
        // SAFETY: the type is the specification's.
        unsafe { self.function::<SetTag>(Function::SetTag)(self, object, tag) }.check()
    }

    pub fn force_garbage_collection(self) -> Result<(), Failed> {
        type ForceGarbageCollection = unsafe extern "C" fn(Jvmti) -> Status;
        // SAFETY: the type is the specification's.
        unsafe { self.function::<ForceGarbageCollection>(Function::ForceGarbageCollection)(self) }.check()
    }

    /// From Java 11 on, this is the release of Java. Before that it is less.
    pub fn get_major_version(self) -> Result<c_int, Failed> {
        type GetVersionNumber = unsafe extern "C" fn(Jvmti, version: &mut c_int) -> Status;
        let mut version = 0;
        // SAFETY: the type is the specification's.
        unsafe { self.function::<GetVersionNumber>(Function::GetVersionNumber)(self, &mut version) }.check()?;
        Ok(version >> 16 & 0xfff)
    }

    pub fn get_loaded_classes(self) -> Result<Vec<Class>, Failed> {
        type GetLoadedClasses = unsafe extern "C" fn(Jvmti, count: &mut c_int, &mut *const Class) -> Status;
        let mut count = 0;
        let mut classes = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated an array of that length.
        unsafe {
            self.function::<GetLoadedClasses>(Function::GetLoadedClasses)(self, &mut count, &mut classes).check()?;
            Ok(self.take_array(classes, count))
        }
    }

    /// The class's name as the JVM spells it, such as `Ljava/lang/String;`.
    pub fn get_class_signature(self, class: Class) -> Result<String, Failed> {
        type GetClassSignature = unsafe extern "C" fn(Jvmti, Class, signature: StringOut, generic: StringOut) -> Status;
        let mut signature = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated the string.
        unsafe {
            let get_class_signature = self.function::<GetClassSignature>(Function::GetClassSignature);
            get_class_signature(self, class, Some(&mut signature), None).check()?;
            Ok(self.take_string(signature))
        }
    }

    pub fn get_source_file_name(self, class: Class) -> Result<String, Failed> {
        type GetSourceFileName = unsafe extern "C" fn(Jvmti, Class, name: &mut *const c_char) -> Status;
        let mut name = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated the string.
        unsafe {
            self.function::<GetSourceFileName>(Function::GetSourceFileName)(self, class, &mut name).check()?;
            Ok(self.take_string(name))
        }
    }

    pub fn get_class_methods(self, class: Class) -> Result<Vec<Method>, Failed> {
        type GetClassMethods = unsafe extern "C" fn(Jvmti, Class, count: &mut c_int, &mut *const Method) -> Status;
        let mut count = 0;
        let mut methods = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated an array of that length.
        unsafe {
            let get_class_methods = self.function::<GetClassMethods>(Function::GetClassMethods);
            get_class_methods(self, class, &mut count, &mut methods).check()?;
            Ok(self.take_array(methods, count))
        }
    }

    pub fn get_method_name(self, method: Method) -> Result<String, Failed> {
        type GetMethodName =
            unsafe extern "C" fn(Jvmti, Method, name: StringOut, signature: StringOut, generic: StringOut) -> Status;
        let mut name = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated the string.
        unsafe {
            let get_method_name = self.function::<GetMethodName>(Function::GetMethodName);
            get_method_name(self, method, Some(&mut name), None, None).check()?;
            Ok(self.take_string(name))
        }
    }

    pub fn get_line_number_table(self, method: Method) -> Result<Vec<LineNumberEntry>, Failed> {
        type GetLineNumberTable =
            unsafe extern "C" fn(Jvmti, Method, count: &mut c_int, &mut *const LineNumberEntry) -> Status;
        let mut count = 0;
        let mut entries = ptr::null();
        // SAFETY: the type is the specification's. On success, the JVM has allocated an array of that length.
        unsafe {
            let get_line_number_table = self.function::<GetLineNumberTable>(Function::GetLineNumberTable);
            get_line_number_table(self, method, &mut count, &mut entries).check()?;
            Ok(self.take_array(entries, count))
        }
    }

    /// Looks a function up in the table.
    ///
    /// # Safety
    /// `F` must be the type of function pointer that the specification gives it.
    unsafe fn function<F: Copy>(self, function: Function) -> F {
        // SAFETY: the table has every function that is called, and the caller vouches for the type.
        unsafe { *self.0.add(function as usize - 1).cast::<F>() }
    }

    /// Copies an array, and gives its memory back.
    ///
    /// # Safety
    /// The JVM must have allocated it for the agent, with this many items, and it must not be used again.
    unsafe fn take_array<T: Copy>(self, items: *const T, count: c_int) -> Vec<T> {
        // SAFETY: the caller vouches for the array, and it is copied before it is freed.
        unsafe {
            let copy = array(items, count).to_vec();
            self.deallocate(items.cast());
            copy
        }
    }

    /// Copies a string, and gives its memory back.
    ///
    /// # Safety
    /// The JVM must have allocated it for the agent, and it must not be used again.
    unsafe fn take_string(self, text: *const c_char) -> String {
        // SAFETY: the caller vouches for the string, and it is copied before it is freed.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            self.deallocate(text.cast());
            copy
        }
    }

    /// # Safety
    /// The memory must be null, or allocated by the JVM for the agent and not used again.
    unsafe fn deallocate(self, memory: *const c_void) {
        type Deallocate = unsafe extern "C" fn(Jvmti, memory: *const c_void) -> Status;
        // SAFETY: the type is the specification's, and the caller vouches for the memory.
        let _ = unsafe { self.function::<Deallocate>(Function::Deallocate)(self, memory) };
    }
}

/// The functions that the JVM is to call, with the parameters that the specification gives each event.
pub struct EventCallbacks {
    pub vm_init: extern "C" fn(Jvmti, jni: Unused, thread: Unused),
    pub class_prepare: extern "C" fn(Jvmti, jni: Unused, thread: Unused, Class),
    pub compiled_method_load: extern "C" fn(
        Jvmti,
        Method,
        code_size: c_int,
        code_address: usize,
        map_length: c_int,
        map: Unused,
        compile_info: CompileInfo<'_>,
    ),
    pub dynamic_code_generated: unsafe extern "C" fn(Jvmti, name: *const c_char, address: usize, length: c_int),
    pub vm_death: extern "C" fn(Jvmti, jni: Unused),
    pub object_free: extern "C" fn(Jvmti, tag: u64),
    pub sampled_object_alloc: extern "C" fn(Jvmti, jni: Unused, thread: Unused, Object, Class, size: u64),
}

impl Event {
    /// `jvmtiEventCallbacks` has a pointer for each event, in the order of their numbers. `VMInit` is the first.
    const fn slot(self) -> usize {
        self as usize - Self::VmInit as usize
    }
}

impl EventCallbacks {
    /// A `jvmtiEventCallbacks`, as far as the last event that the agent uses.
    fn table(&self) -> [*const c_void; Event::SampledObjectAlloc.slot() + 1] {
        let mut table = [ptr::null(); _];
        table[Event::VmInit.slot()] = self.vm_init as *const c_void;
        table[Event::ClassPrepare.slot()] = self.class_prepare as *const c_void;
        table[Event::CompiledMethodLoad.slot()] = self.compiled_method_load as *const c_void;
        table[Event::DynamicCodeGenerated.slot()] = self.dynamic_code_generated as *const c_void;
        table[Event::VmDeath.slot()] = self.vm_death as *const c_void;
        table[Event::ObjectFree.slot()] = self.object_free as *const c_void;
        table[Event::SampledObjectAlloc.slot()] = self.sampled_object_alloc as *const c_void;
        table
    }
}

/// The list of records that HotSpot passes with a compiled method. It lives until the callback returns.
#[repr(transparent)]
pub struct CompileInfo<'a> {
    first: *const RecordHeader,
    callback: PhantomData<&'a RecordHeader>,
}

impl<'a> CompileInfo<'a> {
    /// The entries of all the records that tell of inlining.
    pub fn pc_stacks(&self) -> Vec<&'a PcStackInfo> {
        let mut stacks = Vec::new();
        let mut record = self.first;
        // SAFETY: only the JVM makes such a list. Each link is null or leads to a record, whose kind gives its layout.
        unsafe {
            while let Some(header) = record.as_ref() {
                if header.kind == JVMTI_CMLR_INLINE_INFO {
                    let inline = &*record.cast::<InlineRecord>();
                    stacks.extend(array(inline.pc_info, inline.pc_count));
                }
                record = header.next;
            }
        }
        stacks
    }
}

/// A `jvmtiCompiledMethodLoadRecordHeader`, with which every record begins.
#[repr(C)]
struct RecordHeader {
    kind: c_int,
    major_version: c_int,
    minor_version: c_int,
    next: *const RecordHeader,
}

/// A `jvmtiCompiledMethodLoadInlineRecord`.
#[repr(C)]
struct InlineRecord {
    header: RecordHeader,
    pc_count: c_int,
    pc_info: *const PcStackInfo,
}

/// A `PCStackInfo`: the methods that are inlined into one another in the code that ends at an address.
#[repr(C)]
pub struct PcStackInfo {
    pub pc: usize,
    frame_count: c_int,
    methods: *const Method,
    bytecode_indices: *const c_int,
}

pub struct InlinedFrame {
    pub method: Method,
    /// Negative in the code that enters the method, before its first bytecode.
    pub bytecode_index: c_int,
}

impl PcStackInfo {
    /// Innermost first.
    pub fn frames(&self) -> impl Iterator<Item = InlinedFrame> {
        // SAFETY: only the JVM makes such an entry, and it gives both arrays an item for each frame.
        let methods = unsafe { array(self.methods, self.frame_count) };
        // SAFETY: the same holds for this array.
        let bytecode_indices = unsafe { array(self.bytecode_indices, self.frame_count) };
        methods.iter().zip(bytecode_indices).map(|(&method, &bytecode_index)| InlinedFrame { method, bytecode_index })
    }
}

/// A C array as a slice. An empty one may be null.
///
/// # Safety
/// Unless it is null, `items` must point to `count` items that outlive the slice.
unsafe fn array<'a, T>(items: *const T, count: c_int) -> &'a [T] {
    if items.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for the array.
    unsafe { std::slice::from_raw_parts(items, count as usize) }
}
