# No swap, now or after a reboot. A node that is swapping is drained first, since all that is
# swapped out has to fit in memory.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: swap-off
spec:
  allNodes: true
  fileEdits:
    - name: no-swap
      path: /etc/fstab
      line: {match: '^\s*[^#\s]\S*\s+\S+\s+swap(\s|$)', state: Absent}
  scripts:
    - name: swapoff
      check: test -z "$(swapon --show --noheadings)"
      run: |
        systemctl daemon-reload
        swapoff --all
      disruption: Drain
      requires:
        - fileEdit: no-swap
  services:
    # For swap that fstab doesn't list: zram, and partitions that systemd finds by their type.
    - name: swap.target
      masked: true
