# Format a blank disk and mount it for Longhorn. A disk that holds anything else is refused, and a
# node whose disk is missing still boots. Put in a name that stays with the disk: /dev/sdb does not.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: data-disk
spec:
  allNodes: true
  readyLabel: example.com/data-disk
  mounts:
    - path: /var/lib/longhorn
      source: /dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_data
      type: ext4
      options: [noatime]
      format: true
