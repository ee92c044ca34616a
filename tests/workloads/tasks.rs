//! tokio's tasks wait while no thread waits for them. Prints the nanoseconds that each function waited in all.

use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

static NAPPED: AtomicU64 = AtomicU64::new(0);
static RECEIVED: AtomicU64 = AtomicU64::new(0);
static CROWDED: AtomicU64 = AtomicU64::new(0);

async fn nap(length: Duration) {
    let began = Instant::now();
    tokio::time::sleep(length).await; // the nap
    NAPPED.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
}

async fn produce(sender: oneshot::Sender<()>) {
    for _ in 0..40 {
        let boxed: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(nap(Duration::from_millis(50)));
        let limited = tokio::time::timeout(Duration::from_secs(9), std::hint::black_box(boxed));
        limited.await.unwrap(); // the call
    }
    sender.send(()).unwrap();
}

async fn receive(receiver: oneshot::Receiver<()>) {
    let began = Instant::now();
    receiver.await.unwrap(); // the receive
    RECEIVED.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
}

async fn crowd() {
    let began = Instant::now();
    tokio::time::sleep(Duration::from_secs(2)).await;
    CROWDED.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
}

async fn both() {
    let (sender, receiver) = oneshot::channel();
    tokio::join!(produce(sender), receive(receiver));
}

fn main() {
    let size = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut builder = if size > 1 {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    // As a server has before its first request, the recorder gets time to read the debug info.
    std::thread::sleep(Duration::from_millis(500));
    builder.enable_time().build().unwrap().block_on(async {
        let mut tasks = Vec::from_iter((0..size).map(|_| tokio::spawn(crowd())));
        tasks.push(tokio::spawn(both()));
        for task in tasks {
            task.await.unwrap();
        }
    });
    println!(r#"{{"nap": {NAPPED:?}, "receive": {RECEIVED:?}, "crowd": {CROWDED:?}}}"#);
}
