# Add an argument to the kernel's command line. Each node is drained and rebooted in turn, at night,
# and is uncordoned once it runs with the argument.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: kernel-arguments
spec:
  allNodes: true
  maintenanceWindows:
    - {start: "01:00", end: "05:00"}
  files:
    - path: /etc/default/grub.d/99-hugepages.cfg
      when: os.family == "debian"
      content: |
        GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX transparent_hugepage=madvise"
  scripts:
    - name: update-grub
      when: os.family == "debian"
      run: update-grub
      runOn:
        - file: /etc/default/grub.d/99-hugepages.cfg
      disruption: Reboot
      rebootIf: "! grep -qw transparent_hugepage=madvise /proc/cmdline"
    - name: grubby
      when: os.family == "rhel"
      run: grubby --update-kernel=ALL --args=transparent_hugepage=madvise
      check: grubby --info=DEFAULT | grep -qw transparent_hugepage=madvise
      disruption: Reboot
      rebootIf: "! grep -qw transparent_hugepage=madvise /proc/cmdline"
  healthChecks:
    - name: booted-with-it
      run: grep -qw transparent_hugepage=madvise /proc/cmdline
