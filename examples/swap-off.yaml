# No swap, now or after a reboot. A node that is swapping is drained first, since all that is
# swapped out has to fit in memory.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: swap-off
spec:
  allNodes: true
  swap:
    - {path: "*", state: Absent, disruption: Drain}
