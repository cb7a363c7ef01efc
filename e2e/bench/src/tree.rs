//! Unpacking and checking a tree from an archive, at two sizes.

use std::{fs, time::Duration};

use crate::{
    measure::{sh, timed},
    table::{Target, compare},
};

pub fn run() {
    sh(
        "mkdir /srv/www; systemd-run --quiet -p Type=forking busybox httpd -p 127.0.0.1:8000 -h /srv/www",
    );
    let sizes = [1000, 10_000];
    sizes.into_iter().for_each(publish);
    let rounds: Vec<[[Duration; 2]; 2]> = (0..7).map(|_| sizes.map(unpack_and_check)).collect();
    for (step, work) in ["Unpack a tree of 10,000 files", "Check that tree"].into_iter().enumerate()
    {
        let [few, many] =
            [0, 1].map(|size| Vec::from_iter(rounds.iter().map(|round| round[size][step])));
        compare(work, &many, "1,000", &few, Target::AsLong(12.0));
    }
}

/// Files of 1 KiB, a hundred to a directory.
fn publish(files: usize) {
    for number in 0..files {
        let directory = format!("/srv/{files}/{}", number / 100);
        fs::create_dir_all(&directory).unwrap();
        fs::write(format!("{directory}/{number}"), format!("{number:1024}")).unwrap();
    }
    let sha256 =
        sh(&format!("tar -cz -C /srv/{files} . | tee /srv/www/{files} | sha256sum | cut -c-64"));
    let source = format!("url: 'http://127.0.0.1:8000/{files}', sha256: '{sha256}'");
    let manifest = format!(
        "apiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: tree}}\n\
         spec: {{allNodes: true, files: [{{path: /srv/tree, type: Directory, contentFrom: {{{source}}}}}]}}"
    );
    fs::write(format!("/run/{files}.yaml"), manifest).unwrap();
}

fn unpack_and_check(files: usize) -> [Duration; 2] {
    sh("rm -rf /srv/tree /var/lib/hostconfig; sync");
    let times =
        [(); 2].map(|()| timed(|| drop(sh(&format!("hostconfig-agent apply /run/{files}.yaml")))));
    sh(&format!("diff -r /srv/{files} /srv/tree"));
    times
}
