# Kernel settings for busy nodes, set now and at every boot. Deleting the config puts them back.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: sysctl-tuning
spec:
  allNodes: true
  removalPolicy: Revert
  kernelModules:
    - name: tcp_bbr
  sysctls:
    - {name: fs.inotify.max_user_instances, value: "8192"}
    - {name: fs.inotify.max_user_watches, value: "1048576"}
    - {name: vm.max_map_count, value: "1048576"}
    # Most net.* keys are per network namespace: these are for the node and hostNetwork pods.
    - {name: net.core.somaxconn, value: "8192"}
    - {name: net.ipv4.tcp_rmem, value: 4096 131072 16777216}
    - name: net.ipv4.tcp_congestion_control
      value: bbr
      requires:
        - kernelModule: tcp_bbr
