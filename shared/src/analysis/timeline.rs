//! One metric's samples by thread and in order of time, and the tracks that group the threads.

use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::units;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A thread, a pool of threads, a process, or everything.
pub struct Track {
    pub name: String,
    /// `pid 12`, `tid 13` or `8 threads`.
    pub detail: String,
    pub depth: u8,
    pub is_pool: bool,
    pub threads: Vec<ThreadId>,
    pub weight: f64,
}

#[derive(Clone, Copy)]
pub struct Moment {
    pub time_ns: u64,
    pub stack: StackId,
    pub weight: f64,
    pub samples: u64,
    /// How long it lasted, if it was measured rather than sampled.
    pub lasted_ns: Option<u64>,
    pub wait: Option<WaitClass>,
}

impl Moment {
    /// Shares its weight out over the equal buckets of time that it falls in.
    pub fn spread(&self, bucket_ns: f64, buckets: usize, mut add: impl FnMut(usize, f64)) {
        let (start, length) = (self.time_ns as f64 / bucket_ns, self.lasted_ns.unwrap_or(0) as f64 / bucket_ns);
        let [first, last] = [start, start + length].map(|at| (at as usize).min(buckets - 1));
        for bucket in first..=last {
            let inside = (start + length).min(bucket as f64 + 1.0) - start.max(bucket as f64);
            add(bucket, if first == last { self.weight } else { self.weight * inside.max(0.0) / length });
        }
    }
}

pub struct Timeline {
    profile: Rc<Profile>,
    /// Stream and metric, by index.
    columns: Vec<(usize, usize)>,
    /// Indexes into `columns`, and rows.
    rows: Table<ThreadId, Vec<(u32, u32)>>,
    /// In depth-first order, the busiest first. The first stands for everything.
    pub tracks: Vec<Track>,
    pub span_ns: u64,
    /// The usual time from one sample of a running thread to its next.
    pub interval_ns: u64,
    /// Nanoseconds in a unit of weight, if the metric is a time.
    pub unit_ns: Option<f64>,
}

impl Timeline {
    pub fn new(profile: Rc<Profile>, metric: &str, unit: &str, labels: &[(String, String)]) -> Self {
        let mut rows = Table::filled(Vec::new(), profile.threads.len());
        let mut weights = Table::filled(0.0, profile.threads.len());
        let mut columns = Vec::new();
        for (index, stream) in profile.streams.iter().enumerate() {
            let Some(position) = stream.metrics.iter().position(|known| known.name == metric) else { continue };
            if let ([only], true) = (rows.rows_mut(), stream.time_ns.is_some()) {
                // Growing would leave as much memory again behind, which wasm never gives back.
                Vec::reserve_exact(only, stream.len());
            }
            for row in stream.rows_matching(&profile.strings, labels, None) {
                let thread = stream.thread[row];
                weights[thread] += stream.weight(&stream.metrics[position], row);
                if stream.time_ns.is_some() {
                    rows[thread].push((columns.len() as u32, row as u32));
                }
            }
            columns.push((index, position));
        }
        let (tracks, span_ns) = (tracks(&profile, &weights), profile.span_ns().unwrap_or(0));
        let mut timeline = Self {
            profile,
            columns,
            rows: Table::default(),
            tracks,
            span_ns,
            interval_ns: 1,
            unit_ns: units::nanoseconds_in(unit),
        };
        if timeline.columns.len() > 1 {
            rows.rows_mut().iter_mut().for_each(|rows| rows.arrange_by_key(|&row| timeline.moment(row).time_ns));
        }
        timeline.rows = rows;
        timeline.interval_ns = timeline.usual_interval().max(1);
        timeline
    }

    fn usual_interval(&self) -> u64 {
        if let Some(sampling) = &self.profile.meta.sampling {
            return 1_000_000_000 / sampling.frequency_hz.max(1);
        }
        let longest = self.rows.rows().iter().max_by_key(|rows| rows.len()).map_or(&[][..], |rows| rows);
        let gap = |pair: &[(u32, u32)]| self.moment(pair[1]).time_ns - self.moment(pair[0]).time_ns;
        let mut gaps: Vec<_> = longest.windows(2).step_by(longest.len() / 1000 + 1).map(gap).collect();
        gaps.arrange_by(u64::cmp);
        gaps.get(gaps.len() / 2).copied().unwrap_or(self.span_ns)
    }

    fn moment(&self, (column, row): (u32, u32)) -> Moment {
        let ((stream, metric), row) = (self.columns[column as usize], row as usize);
        let stream = &self.profile.streams[stream];
        let time_ns = stream.time_ns.as_ref().map_or(0, |times| times[row]);
        let weight = stream.weight(&stream.metrics[metric], row);
        Moment {
            time_ns,
            wait: stream
                .label(LabelKey::Wait)
                .and_then(|label| WaitKind::parse(self.profile.strings.get(label.values[row]?)).map(WaitKind::class)),
            lasted_ns: stream.metrics[metric]
                .lasting_ns()
                .map(|unit_ns| ((weight * unit_ns).round() as u64).min(1 << 62)),
            stack: stream.stack[row],
            weight,
            samples: stream.count(row),
        }
    }

    /// A thread's samples from a time on, each with when it ends: at the next one, unless the thread
    /// must have stopped running between them. Starts with the sample that covers the time, if one does.
    pub fn from(&self, thread: ThreadId, time_ns: u64) -> impl Iterator<Item = (Moment, u64)> {
        let rows = self.rows.get(thread).map_or(&[][..], |rows| rows);
        let first = rows.partition_point(|&row| self.moment(row).time_ns <= time_ns).saturating_sub(1);
        let with_end = move |index: usize| {
            let moment = self.moment(rows[index]);
            let next = rows.get(index + 1).map(|&row| self.moment(row).time_ns);
            if let Some(lasted_ns) = moment.lasted_ns {
                return (moment, moment.time_ns + lasted_ns);
            }
            // A sampler that stops threads looks less often than the recording's rate says, and its samples weigh more.
            let interval_ns = self.interval_ns.max(self.time_of(&moment));
            let until_next = next.filter(|next| next - moment.time_ns <= 2 * interval_ns);
            (moment, until_next.unwrap_or(moment.time_ns.saturating_add(interval_ns)))
        };
        (first..rows.len()).map(with_end).skip_while(move |&(_, end)| end <= time_ns)
    }

    /// The time that a sample stands for. Zero if its metric is no time.
    pub(crate) fn time_of(&self, moment: &Moment) -> u64 {
        let sampled = || self.unit_ns.filter(|_| moment.samples > 0).map_or(0.0, |unit_ns| moment.weight * unit_ns);
        moment.lasted_ns.unwrap_or_else(|| (sampled() as u64).min(1 << 62))
    }

    pub fn all(&self, thread: ThreadId) -> impl Iterator<Item = Moment> {
        self.rows[thread].iter().map(|&row| self.moment(row))
    }

    /// What some threads waited for most in each of `buckets` equal parts of the span, where they waited at least half the time.
    pub fn states(&self, threads: &[ThreadId], buckets: usize) -> Vec<Option<WaitClass>> {
        let (mut sums, bucket_ns) =
            (vec![[0.0; WaitClass::ALL.len()]; buckets.max(1)], self.span_ns as f64 / buckets.max(1) as f64);
        for (moment, class) in
            threads.iter().flat_map(|&thread| self.all(thread)).filter_map(|moment| Some((moment, moment.wait?)))
        {
            moment.spread(bucket_ns, buckets.max(1), |bucket, weight| sums[bucket][class as usize] += weight);
        }
        let mut states = Vec::new();
        for of_bucket in &sums {
            let waited_ns: f64 = of_bucket.iter().sum();
            states.push(if waited_ns > bucket_ns / 2.0 { commonest_wait(of_bucket) } else { None });
        }
        states
    }

    /// How busy some threads are in each of `buckets` equal parts of the span, from 0 to 255. The top
    /// is one CPU, or the peak if that is more or the metric is no time.
    pub fn levels(&self, threads: &[ThreadId], buckets: usize) -> Vec<u8> {
        // With fewer samples in a bucket, a steady thread would look ragged.
        let lasts = self
            .columns
            .iter()
            .all(|&(stream, metric)| self.profile.streams[stream].metrics[metric].lasting_ns().is_some());
        let buckets = if lasts { buckets } else { buckets.min((self.span_ns / self.interval_ns / 24) as usize) }.max(1);
        let (mut sums, bucket_ns) = (vec![0.0; buckets], self.span_ns as f64 / buckets as f64);
        for moment in threads.iter().flat_map(|&thread| self.all(thread)) {
            moment.spread(bucket_ns, buckets, |bucket, weight| sums[bucket] += weight);
        }
        let peak = sums.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        // A thread is on one CPU at most; a bucket that seems fuller only caught a sample more.
        let one_cpu = self.unit_ns.map(|unit_ns| bucket_ns / unit_ns);
        let top = one_cpu.map_or(peak, |one| peak.clamp(one, one * threads.len().max(1) as f64));
        sums.into_iter().map(|sum| (sum / top * 255.0).ceil() as u8).collect()
    }
}

/// An amount for each class of wait.
pub(crate) type WaitSums = [f64; WaitClass::ALL.len()];

/// The class with the largest amount, and of equal ones the first. Ties are common: one thread sleeps, and another
/// waits for it. Rounding must not settle them, or a track's band and its card would name different waits.
pub(crate) fn commonest_wait(sums: &WaitSums) -> Option<WaitClass> {
    const ROUNDING: f64 = 1e-6;
    let largest = sums.iter().copied().fold(0.0, f64::max);
    WaitClass::ALL.into_iter().find(|&class| sums[class as usize] > largest * (1.0 - ROUNDING))
}

/// `tokio-worker-12` and `tokio-worker-3` are of one pool.
fn pool_name(thread: &str) -> &str {
    thread.trim_end_matches(|c: char| c.is_ascii_digit() || " -_#:./".contains(c))
}

fn tracks(profile: &Profile, weights: &Table<ThreadId, f64>) -> Vec<Track> {
    let track = |name: &str, detail: String, depth: u8, threads: Vec<ThreadId>| {
        let weight = threads.iter().map(|&thread| weights[thread]).sum();
        Track { name: name.into(), detail, depth, is_pool: false, threads, weight }
    };
    let numbered = |what: &str, id: Option<u32>| id.map(|id| format!("{what} {id}")).unwrap_or_default();
    let counted = |threads: &[ThreadId]| units::counted(threads.len() as u64, "thread");
    let of_thread = |id: ThreadId, depth| {
        track(&profile.threads[id].name, numbered("tid", profile.threads[id].tid), depth, vec![id])
    };
    let busiest_first = |mut families: Vec<Vec<Track>>| {
        families.arrange_by(|a, b| b[0].weight.total_cmp(&a[0].weight));
        families.into_iter().flatten()
    };

    let mut pools = BTreeMap::<ProcessId, BTreeMap<&str, Vec<ThreadId>>>::new();
    for (id, thread) in profile.threads.iter() {
        pools.entry(thread.process).or_default().entry(pool_name(&thread.name)).or_default().push(id);
    }
    let depth = 1 + u8::from(pools.len() > 1);
    let of_pool = |(name, threads): (&str, Vec<ThreadId>)| {
        let [only] = threads[..] else {
            let members = busiest_first(threads.iter().map(|&thread| vec![of_thread(thread, depth + 1)]).collect());
            return [Track { is_pool: true, ..track(name, counted(&threads), depth, threads.clone()) }]
                .into_iter()
                .chain(members)
                .collect();
        };
        vec![of_thread(only, depth)]
    };
    let of_process = |(id, pools): (ProcessId, BTreeMap<&str, Vec<ThreadId>>)| {
        let (process, threads) = (&profile.processes[id], pools.values().flatten().copied().collect::<Vec<_>>());
        let inside = (threads.len() > 1).then(|| busiest_first(pools.into_iter().map(of_pool).collect()));
        let own = (depth > 1).then(|| track(&process.name, numbered("pid", process.pid), 1, threads));
        own.into_iter().chain(inside.into_iter().flatten()).collect::<Vec<_>>()
    };
    let everything = match profile.threads.ids().collect::<Vec<_>>() {
        threads if threads.len() == 1 => of_thread(threads[0], 0),
        threads => track("All", counted(&threads), 0, threads),
    };
    let processes = pools.into_iter().map(of_process).filter(|tracks| !tracks.is_empty()).collect();
    [everything].into_iter().chain(busiest_first(processes)).collect()
}
