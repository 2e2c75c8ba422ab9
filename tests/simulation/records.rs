//! The store's records: their format, their size, and who may write them.

use std::sync::Arc;

use flink_provider::ledger::{Ended, Ending, Ledger, Remains, Snapshot, State};
use flink_provider::service::{ApplicationKey, Catalog, Journal};
use flink_provider::store::Store;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde_json::Value;

use crate::bucket::add_version;
use crate::history::{Edit, Fault, Jar, Landmark, Run, Setup, Step};
use crate::operator::{Operator, on_paused_clock};
use crate::oracle::Caller;
use crate::process::Process;
use crate::scenarios::{apply, faulty};
use crate::terraform::scope;

/// A record as the first release wrote it, with every part present. Once released, it must never be edited.
const FORMAT_1: &str = include_str!("fixtures/record-format-1.json");
const ID: &str = "5d1c7a0e-3b52-4c1f-9a6d-0f2e8b7c4a19";

fn key() -> ApplicationKey {
    ApplicationKey { scope: scope(), id: ID.to_owned() }
}

fn open(objects: &Arc<InMemory>) -> Store {
    Store::on(objects.clone(), "engineer".to_owned())
}

fn record_path(number: usize) -> Path {
    Path::from(format!("applications/{ID}/records/{number:010}.json"))
}

async fn bucket_of(records: &[&str]) -> Arc<InMemory> {
    let objects = Arc::new(InMemory::new());
    for (index, record) in records.iter().enumerate() {
        objects.put(&record_path(index + 1), record.to_string().into()).await.unwrap();
    }
    objects
}

async fn files(objects: &InMemory) -> Vec<ObjectMeta> {
    objects.list(None).try_collect().await.unwrap()
}

async fn change(store: &Store, key: &ApplicationKey, change: impl Fn(&mut Ledger) + Sync) -> Ledger {
    let change = |ledger: &mut Ledger| {
        change(ledger);
        Ok(())
    };
    store.update(key, &change).await.unwrap().unwrap().ledger
}

/// A later format may add fields.
fn assert_holds_all_of(read: &Value, written: &Value, at: &str) {
    match written {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| assert_holds_all_of(&read[name], field, name)),
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| assert_holds_all_of(&read[n], item, at)),
        _ => assert_eq!(read, written, "{at}"),
    }
}

#[tokio::test]
async fn a_record_of_format_1_opens_whole() {
    let app = open(&bucket_of(&[FORMAT_1]).await).application(&key()).await.unwrap().unwrap();
    let written: Value = serde_json::from_str(FORMAT_1).unwrap();
    assert_holds_all_of(&serde_json::to_value(&app).unwrap(), &written["application"], "application");
    let Some(State::Known(newest)) = app.ledger.newest_state() else { panic!("{:?}", app.ledger) };
    assert!(newest.path.ends_with("chk-42"), "{newest}");
}

#[tokio::test]
async fn a_damaged_record_is_refused_until_it_is_deleted() {
    let mistyped = FORMAT_1.replace(r#""parallelism": 4"#, r#""parallelism": "--password=hunter2""#);
    let mut said = Vec::new();
    for damaged in ["", "\0\0\0\0", &FORMAT_1[..500], &mistyped] {
        let objects = bucket_of(&[FORMAT_1, damaged]).await;
        let problem = open(&objects).application(&key()).await.unwrap_err();
        assert_eq!(open(&objects).update(&key(), &|_| Ok(())).await.unwrap_err(), problem);
        assert!(!problem.detail.contains("hunter2"), "{problem}");
        said.push(problem);

        objects.delete(&record_path(2)).await.unwrap();
        assert_eq!(open(&objects).application(&key()).await.unwrap().unwrap().name, "orders");
    }
    assert!(said.iter().all(|problem| problem.summary == said[0].summary));
    insta::assert_snapshot!(said[2]);
}

#[tokio::test]
async fn a_record_of_a_newer_format_is_neither_read_nor_overwritten() {
    let objects = bucket_of(&[FORMAT_1, r#"{"format": 2, "application": "anything"}"#]).await;
    let problem = open(&objects).application(&key()).await.unwrap_err();
    assert_eq!(open(&objects).rename_application(&key(), "other").await.unwrap_err(), problem);
    assert_eq!(files(&objects).await.len(), 2);
    insta::assert_snapshot!(problem);
}

#[tokio::test]
async fn a_writer_that_slept_through_later_writes_undoes_none_of_them() {
    // After enough of them, the number that it would write has been pruned and is free again.
    for missed in 1..20 {
        let objects = bucket_of(&[]).await;
        let (zombie, later) = (open(&objects), open(&objects));
        let key = zombie.create_application(&scope(), "orders").await.unwrap().key;
        change(&zombie, &key, |ledger| ledger.turn = Some("zombie".to_owned())).await;
        for job in 1..=missed {
            change(&later, &key, |ledger| (ledger.turn, ledger.last_job) = (Some("later".to_owned()), job)).await;
        }
        let seen = change(&zombie, &key, |ledger| {
            if ledger.turn.as_deref() == Some("zombie") {
                ledger.last_job = 99;
            }
        });
        assert_eq!(seen.await.turn.as_deref(), Some("later"), "after {missed}");
        assert_eq!(open(&objects).application(&key).await.unwrap().unwrap().ledger.last_job, missed);
    }
}

#[test]
fn secret_arguments_are_stored_only_while_a_rollback_could_need_them() {
    async fn secrets(operator: &Operator) -> usize {
        let (objects, mut found) = (operator.world.bucket(), 0);
        for file in files(&objects).await {
            let content = objects.get(&file.location).await.unwrap().bytes().await.unwrap();
            if String::from_utf8_lossy(&content).contains("--password") {
                assert!(file.location.as_ref().contains("/secrets/"), "{}", file.location);
                found += 1;
            }
        }
        found
    }
    on_paused_clock(async || {
        let mut operator = Operator::new(Setup::default(), false);
        for (step, expected) in [
            (apply(&[Edit::Secret(true)]), 1),
            (apply(&[Edit::Arguments]), 1),
            (faulty(&[Edit::Build(Jar::CrashesOnOpen)], Landmark::Submit, 1, Fault::Kill), 2),
            (apply(&[]), 1),
            (apply(&[Edit::Build(Jar::Good), Edit::Secret(false)]), 0),
            (apply(&[Edit::Secret(true)]), 1),
            (apply(&[Edit::Suspended(true)]), 0),
            (apply(&[Edit::Suspended(false)]), 1),
            (Step::Destroy(Run::default()), 0),
        ] {
            operator.take(&step).await;
            assert_eq!(secrets(&operator).await, expected, "after {step:?}");
        }
        assert!(operator.world.flink().oracle.verdict.is_none());
    });
}

#[test]
fn a_thousand_upgrades_leave_the_store_small_and_its_reads_as_few() {
    on_paused_clock(async || {
        let mut operator = Operator::new(Setup::default(), false);
        operator.take(&apply(&[])).await;
        let (world, key) = (operator.world.clone(), operator.state.application.clone().unwrap());
        let (objects, store) = (world.bucket(), open(&world.bucket()));
        let calls_to_read = async || {
            let process = Process::new(&world, Caller::default(), &[]);
            process.provider(false).service().catalog.application(&key).await.unwrap();
            process.script.lock().unwrap().calls
        };
        let at_first = calls_to_read().await;

        // The writes of a hand-over that leave something behind, without the cluster.
        let mut old = store.application(&key).await.unwrap().unwrap().versions.remove(0).id;
        for upgrade in 0..1000 {
            let (new, _) = add_version(&objects, &key.id).await.unwrap();
            let hand_over = |ledger: &mut Ledger| {
                let mut run = ledger.run.clone().unwrap();
                let savepoint =
                    Snapshot::fresh_savepoint(format!("s3://savepoints/{}/savepoint-{upgrade}", run.job_id));
                ledger.run.as_mut().unwrap().stopping = true;
                ledger.end_run(Ended { how: Ending::Stopped, remains: Remains::Snapshot(savepoint) });
                run.deployment.jar.version_id = new.clone();
                ledger.run = Some(run);
            };
            change(&store, &key, hand_over).await;
            store.delete_version(&key, &std::mem::replace(&mut old, new)).await.unwrap();
        }

        assert_eq!(calls_to_read().await, at_first);
        let files = files(&objects).await;
        let bytes: u64 = files.iter().map(|file| file.size).sum();
        assert!(files.len() <= 12 && bytes < 400_000, "{} files, {bytes} bytes", files.len());
    });
}
