# Set 128 MiB of huge pages aside at boot. Each node is drained and rebooted in turn, at night. It
# first boots with the arguments once, and comes back without them if that fails.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: hugepages
spec:
  allNodes: true
  maintenanceWindows:
    - {start: "01:00", end: "05:00"}
  kernelArguments:
    - name: hugepages
      present: [hugepagesz=2M, hugepages=64]
  healthChecks:
    # A kernel that is short of memory sets fewer aside, and boots all the same.
    - name: all-pages
      run: grep -x 64 /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
