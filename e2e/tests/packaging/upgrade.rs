//! The chart takes the values of every release.

use hostconfig_e2e::{objects, render_chart};

#[path = "../../fixtures/released.rs"]
mod released;

#[test]
fn the_values_of_each_release_still_render_its_workloads() {
    for release in released::releases() {
        let values = format!("--values={}", release.join("all-values.json").display());
        let rendered = objects(&render_chart(&[&values]).expect_success());
        for kind in ["Deployment", "DaemonSet"] {
            let [(name, old)] = &released::objects(&release, kind)[..] else { panic!("{kind}") };
            let new = rendered.iter().find(|it| it["kind"] == kind).expect(kind);
            assert_eq!(new["metadata"]["name"], *name);
            // Kubernetes refuses an upgrade that changes it.
            assert_eq!(new["spec"]["selector"], old["spec"]["selector"]);
            let [old, new] = [old, new].map(|it| &it["spec"]["template"]["spec"]["containers"][0]);
            assert_eq!([&new["image"], &new["resources"]], [&old["image"], &old["resources"]]);
            for argument in old["args"].as_array().unwrap() {
                assert!(new["args"].as_array().unwrap().contains(argument), "{argument}");
            }
            for variable in old["env"].as_array().unwrap() {
                let mut all = new["env"].as_array().unwrap().iter();
                let same = all.find(|it| it["name"] == variable["name"]).expect("the variable");
                let value = |of: &serde_json::Value| of["value"].as_str().unwrap_or("").to_owned();
                assert_eq!(value(same), value(variable), "{variable}");
            }
        }
    }
}
