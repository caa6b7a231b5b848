//! A real node of two cores, asked for what no parser would plan.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use super::*;
use crate::host::{Cpus, Layout, Neighbourhood};
use crate::query::{Condition, Join, Names, Plan, Scope, parse_filters};
use crate::runtime::{CoreOptions, Cores, Deadline, sleep};
use crate::simd::SimdLevel;
use crate::store::DataDirectory;

/// Runs `test` on core 0. If it panics, so does the process.
fn on_a_node(test: impl AsyncFnOnce(&Rc<Router>) + Send + 'static) {
    let folder = tempfile::tempdir().unwrap();
    let directory = DataDirectory::open(folder.path()).unwrap();
    let layout = Layout {
        core_cpus: vec![0, 0],
        neighbourhoods: vec![Neighbourhood { cores: vec![0, 1], side_cpus: Cpus::allowed() }],
        housekeeping: Cpus::allowed(),
    };
    let options = NodeOptions {
        simd: SimdLevel::best(),
        max_tail_bytes: None,
        min_free_disk_bytes: None,
        snapshot_root: None,
    };
    let (mut cores, mut test, ended) = (Cores::new().unwrap(), Some(test), Arc::new(Barrier::new(2)));
    for (id, seed) in open_node(&directory, options, &layout).unwrap().into_iter().enumerate() {
        let (test, ended) = (test.take(), ended.clone());
        let main = async move |cpu| {
            let (router, recovery) = seed.start(cpu).await;
            recovery.await;
            while !router.is_ready() {
                sleep(Duration::from_millis(1)).await;
            }
            if let Some(test) = test {
                test(&router).await;
            }
            router.compute(true, move |_| ended.wait()).await;
            router.stop().await.unwrap();
        };
        cores.spawn(CoreOptions { id: CoreId(id), cpu: None, spin: Duration::ZERO }, main).unwrap();
    }
    cores.join();
}

#[test]
fn a_panic_on_any_shard_or_its_side_thread_fails_only_that_request() {
    on_a_node(async |router| {
        let schema =
            r#"{"name":"c","fields":[{"name":"r","type":"string","reference":"c.id","optional":true}]}"#;
        router.create_collection(serde_json::from_str(schema).unwrap()).await.unwrap();
        let collection = router.collection("c").unwrap();
        for id in 0..20 {
            let mut batch = router.batch(&collection, None);
            batch.add(Action::Create, format!(r#"{{"id":"{id}"}}"#).into(), None).await;
            batch.sole_outcome().await.unwrap();
        }
        // A shard panics at a join that the router has not resolved.
        let names = Names::new(&collection.schema, &**router, Scope::ALL);
        let join = parse_filters(&["$c(id:1)"], names, &mut router.tokenizer.borrow_mut()).unwrap().unwrap();
        let heavy = Condition::Or(vec![join.clone(); Plan::MAX_LIGHT_WEIGHT + 1]);
        assert_eq!((Join::all_in(&join).len(), collection.placement.shards().len()), (1, 2));
        for &shard in collection.placement.shards() {
            let select = async |condition: &Condition| {
                let request = ShardRequest::Select(condition.clone().into(), Deadline::NONE);
                Reply::checked(router.send(shard, &collection, request).await.await)
            };
            for doomed in [&join, &heavy] {
                assert!(matches!(select(doomed).await, Err(RouterError::NoAnswer)));
                assert!(matches!(select(&Condition::ALL).await, Ok(Reply::Selected { .. })));
            }
        }
        assert_eq!(router.count(&collection).await.unwrap(), 20);
    });
}
