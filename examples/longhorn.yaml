# What Longhorn needs on a node: an iSCSI initiator, an NFS client for ReadWriteMany volumes, and
# dm-crypt for encrypted ones. Select the label below to keep Longhorn off nodes that aren't ready.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: longhorn
spec:
  allNodes: true
  readyLabel: example.com/longhorn-ready
  packages:
    - {name: open-iscsi, when: os.family == "debian"}
    - {name: nfs-common, when: os.family == "debian"}
    - {name: dmsetup, when: os.family == "debian"}
    - {name: iscsi-initiator-utils, when: os.family == "rhel"}
    - {name: nfs-utils, when: os.family == "rhel"}
    - {name: device-mapper, when: os.family == "rhel"}
    - {name: cryptsetup}
  kernelModules:
    - name: iscsi_tcp
    - name: dm_crypt
  services:
    - name: iscsid
      state: Running
      enabled: true
      requires:
        - package: open-iscsi
        - package: iscsi-initiator-utils
        - kernelModule: iscsi_tcp
