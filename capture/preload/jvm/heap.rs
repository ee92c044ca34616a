//! Under `--memory`, passes the JVM's sampled allocations on to the allocation sampler. It takes Java 11.

use crate::jvmti::{Capability, Class, Event, Failed, JavaVm, Jvmti, Object, Unused};
use crate::symbols::find;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The starts of the names of threads that do a collector's work. They are stopped before the JVM says that it is ending,
/// and a collection would wait for them for ever.
const COLLECTOR_THREADS: [&str; 4] = ["ZDriver", "XDriver", "Shenandoah", "CMS"];

/// The functions of the allocation sampler.
struct Sampler {
    weigh: extern "C" fn(size: u64) -> u64,
    report: unsafe extern "C" fn(id: u64, size: u64, weight: u64, class: *const u8, class_bytes: usize),
    report_collected: extern "C" fn(id: u64),
    wait_for_end: extern "C" fn() -> bool,
    report_collection: extern "C" fn(has_succeeded: bool),
}

static SAMPLER: OnceLock<Sampler> = OnceLock::new();
/// Objects are tagged with numbers that no address has.
static NEXT_TAG: AtomicU64 = AtomicU64::new(1 << 62);
static MAY_COLLECT_AT_END: AtomicBool = AtomicBool::new(false);

impl Sampler {
    /// Also gives the mean distance between samples.
    fn find() -> Option<(Self, u64)> {
        // SAFETY: the types are those with which the allocation sampler exports them.
        unsafe {
            let sampler = Self {
                weigh: find(c"emberline_weigh_object")?,
                report: find(c"emberline_report_object")?,
                report_collected: find(c"emberline_report_collected")?,
                wait_for_end: find(c"emberline_wait_for_end")?,
                report_collection: find(c"emberline_report_collection")?,
            };
            let mean_bytes = find::<extern "C" fn() -> u64>(c"emberline_begin_heap")?();
            (mean_bytes != 0).then_some((sampler, mean_bytes))
        }
    }
}

pub fn subscribe(vm: JavaVm, jvmti: Jvmti) -> Result<(), Failed> {
    let (sampler, mean_bytes) = Sampler::find().ok_or(Failed)?;
    let sampler = SAMPLER.get_or_init(|| sampler);
    jvmti.add_capabilities(&[
        Capability::TagObjects,
        Capability::GenerateObjectFreeEvents,
        Capability::GenerateSampledObjectAllocEvents,
    ])?;
    jvmti.set_heap_sampling_interval(mean_bytes.try_into().unwrap_or(i32::MAX))?;
    for event in [Event::ObjectFree, Event::SampledObjectAlloc, Event::VmDeath] {
        jvmti.enable_event(event)?;
    }
    let _ = std::thread::Builder::new().name("emberline".into()).spawn(move || {
        if (sampler.wait_for_end)() {
            let collected = vm.while_attached(|| collect(jvmti));
            (sampler.report_collection)(collected.is_ok());
        }
    });
    Ok(())
}

/// Garbage is not to pass for a leak. No free is reported after this.
fn collect(jvmti: Jvmti) -> Result<(), Failed> {
    jvmti.force_garbage_collection()?;
    // The JVM sends what it still has of these events before it disables them.
    jvmti.disable_event(Event::ObjectFree)
}

/// To be called once the JVM has started its threads.
pub fn notice_collector() {
    let Ok(threads) = std::fs::read_dir("/proc/self/task") else { return };
    let mut names = threads.flatten().filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    let has_collector_thread = names.any(|name| COLLECTOR_THREADS.iter().any(|start| name.starts_with(start)));
    MAY_COLLECT_AT_END.store(!has_collector_thread, Relaxed);
}

pub extern "C" fn sampled_object_alloc(
    jvmti: Jvmti,
    _jni: Unused,
    _thread: Unused,
    object: Object,
    class: Class,
    size: u64,
) {
    let Some(sampler) = SAMPLER.get() else { return };
    let weight = (sampler.weigh)(size);
    let tag = NEXT_TAG.fetch_add(1, Relaxed);
    if weight != 0 && jvmti.set_tag(object, tag).is_ok() {
        let name = class_name(&jvmti.get_class_signature(class).unwrap_or_default());
        // SAFETY: the name has that length.
        unsafe { (sampler.report)(tag, size, weight, name.as_ptr(), name.len()) };
    }
}

pub extern "C" fn object_free(_jvmti: Jvmti, tag: u64) {
    if let Some(sampler) = SAMPLER.get() {
        (sampler.report_collected)(tag);
    }
}

pub extern "C" fn vm_death(jvmti: Jvmti, _jni: Unused) {
    let has_collected = MAY_COLLECT_AT_END.load(Relaxed) && collect(jvmti).is_ok();
    let _ = jvmti.disable_event(Event::ObjectFree);
    if let Some(sampler) = SAMPLER.get() {
        (sampler.report_collection)(has_collected);
    }
}

/// From `[[J` to `long[][]`, and from `Ljava/lang/String;` to `java.lang.String`.
fn class_name(signature: &str) -> String {
    let element = signature.trim_start_matches('[');
    let name = match element {
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        // A class that was made for a lambda ends in its address, which differs from run to run.
        _ => element.strip_prefix('L').unwrap_or(element).split([';', '.']).next().unwrap_or(element),
    };
    name.replace('/', ".") + &"[]".repeat(signature.len() - element.len())
}
