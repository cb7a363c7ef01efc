# Generated from charts/hostconfig. Apply it with: kubectl apply --server-side
apiVersion: v1
kind: Namespace
metadata:
  name: hostconfig
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: hostconfig/templates/quota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: hostconfig
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: quota
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical","system-cluster-critical"]}

---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
---
# Source: hostconfig/templates/crds.yaml
# Generated from the types in crds/src.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hostconfigs.hostconfig.dev
spec:
  group: hostconfig.dev
  names:
    kind: HostConfig
    plural: hostconfigs
    shortNames:
    - hc
    singular: hostconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.nodes.drifted
      name: Drifted
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.updateRevision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Packages, files, services and scripts to keep converged on the selected nodes.
        properties:
          spec:
            description: What the selected nodes should have, and how changes reach them.
            properties:
              allNodes:
                description: Selects every node, control plane included.
                type: boolean
              assertions:
                description: Rules that change nothing. One that fails is reported as drift, and blocks nothing.
                items:
                  description: A rule that a command checks. `kubectl hostconfig audit` lists the nodes that fail it.
                  properties:
                    description:
                      description: What the rule wants, in words.
                      maxLength: 1000
                      type: string
                    name:
                      description: Names the rule in reports.
                      maxLength: 255
                      minLength: 1
                      type: string
                    run:
                      description: The command, which changes nothing. The rule holds if it exits 0 within 60 s. Its last lines of output say what was found.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the rule.
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              caCertificates:
                description: Certificate authorities for the host to trust.
                items:
                  description: One or more certificates in the host's trust store.
                  properties:
                    content:
                      description: Certificates in PEM. A private key is refused.
                      type: string
                    contentFrom:
                      description: Takes them from a ConfigMap or Secret.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. Its value is sealed to the nodes that need it.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    name:
                      description: Names the file, NAME.crt. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Present certificate needs content or contentFrom, not both, and an Absent one takes neither
                    rule: '(has(self.state) && self.state == ''Absent'') ? !has(self.content) && !has(self.contentFrom) : has(self.content) != has(self.contentFrom)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              dependsOn:
                description: Configs that must be Ready on a node before this one gets a new revision there. Repair never waits for them.
                items:
                  description: Another HostConfig.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              fileEdits:
                description: Changes to parts of files that something else owns.
                items:
                  description: A change to part of a file that something else owns. All the rest of the file is kept.
                  properties:
                    block:
                      description: Text to keep between `# BEGIN hostconfig NAME` and `# END hostconfig NAME`. A new block goes at the end, or in an OpenSSH file above the first section.
                      type: string
                    create:
                      description: Makes the file if it is missing. Otherwise that is `NotFound`, as a mistyped path should be.
                      type: boolean
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    line:
                      description: A line to set or remove.
                      properties:
                        after:
                          description: A regular expression. A new line goes below the last line that matches, and there must be one.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        before:
                          description: A regular expression. A new line goes above the first line that matches, and there must be one.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        match:
                          description: A regular expression, sought anywhere in each line. A line that has the same words as `value` always matches.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        state:
                          description: '`Present` (default) or `Absent`.'
                          enum:
                          - Present
                          - Absent
                          type: string
                        value:
                          description: The whole line, with no backreferences. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a Present line needs value, and an Absent one match or value
                        rule: has(self.value) || (has(self.match) && has(self.state) && self.state == 'Absent')
                      - message: a Present line takes before or after, not both, and an Absent one neither
                        rule: 'has(self.state) && self.state == ''Absent'' ? !has(self.before) && !has(self.after) : !has(self.before) || !has(self.after)'
                    merge:
                      description: Keys to set in a TOML, YAML, JSON, INI or Env file.
                      properties:
                        content:
                          description: A document, as text. Tables merge key by key, any other value replaces the file's, and null removes a key.
                          type: string
                        format:
                          description: '`TOML`, `YAML`, `JSON`, `INI` or `Env`: the format of both the file and `content`.'
                          enum:
                          - TOML
                          - YAML
                          - JSON
                          - INI
                          - Env
                          type: string
                        listKeys:
                          description: Fields such as `name`. A list of tables then merges by the first that all its items have, and a list of `--flag=value` by flag.
                          items:
                            type: string
                          maxItems: 20
                          type: array
                      required:
                      - content
                      - format
                      type: object
                      x-kubernetes-validations:
                      - message: listKeys is for TOML, YAML and JSON
                        rule: '!has(self.listKeys) || size(self.listKeys) == 0 || !(self.format in [''INI'', ''Env''])'
                    name:
                      description: Identifies the edit, and names its block in the file. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    path:
                      description: The absolute path of a file of at most 4 MiB, which for a TOML, YAML or JSON `merge` must be UTF-8. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      pattern: ^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    template:
                      description: Renders `merge.content`, `block` and this resource's commands as Jinja templates.
                      type: boolean
                    validate:
                      description: A command that must accept the edited file before it is installed. `$1` is a copy of it, which must be left as it is.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set exactly one of merge, block and line
                    rule: '[has(self.merge), has(self.block), has(self.line)].exists_one(set, set)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              files:
                description: Files, directories and symbolic links.
                items:
                  description: A file, directory or symbolic link.
                  properties:
                    content:
                      description: The exact content; `""` is an empty file. With no content source only the metadata is managed, and the file is never created.
                      type: string
                    contentFrom:
                      description: Takes the content from elsewhere. For a `Directory`, that is a whole ConfigMap, Secret or archive.
                      properties:
                        archiveMember:
                          description: The one regular file to take from the archive at the URL. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        configMapKeyRef:
                          description: A key in the `data` or `binaryData` of a ConfigMap in the operator's namespace.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        configMapRef:
                          description: 'For a `Directory`: a ConfigMap in the operator''s namespace, with a file for each key.'
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret in the operator's namespace. Its value is sealed to the nodes that need it.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretRef:
                          description: 'For a `Directory`: a Secret in the operator''s namespace, with a file of mode 0600 for each key.'
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: The SHA-256 of what the URL serves, in hex. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        stripComponents:
                          description: 'For a `Directory`: how many leading parts to drop from each name in the archive at the URL.'
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        url:
                          description: An http or https URL, which each node fetches while its file is not right. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of configMapKeyRef, secretKeyRef and url, or for a Directory configMapRef or secretRef
                        rule: '[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.url), has(self.configMapRef), has(self.secretRef)].exists_one(set, set)'
                      - message: url needs sha256, and sha256 and archiveMember need url
                        rule: has(self.url) == has(self.sha256) && (has(self.url) || !has(self.archiveMember))
                      - message: stripComponents needs url
                        rule: has(self.url) || !has(self.stripComponents)
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    group:
                      description: A group name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    ifExists:
                      description: Applies only where something is at the path. Nothing is created.
                      type: boolean
                    linkTarget:
                      description: What a `Symlink` points to. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    maxMode:
                      description: That mode or a stricter one, in place of `mode`. Enforcing it only clears bits.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be an octal mode such as "0644"
                        rule: self.matches('^[0-7]{3,4}$')
                    mode:
                      description: Octal permissions in quotes, such as `"0640"`. A new file is 0644, or 0600 when a Secret feeds it. An existing one keeps its mode, unless a Secret comes to feed it and anyone could read it.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be an octal mode such as "0644"
                        rule: self.matches('^[0-7]{3,4}$')
                    owner:
                      description: A user name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    path:
                      description: The absolute path, without `.`, `..`, `//` or a trailing slash. Missing parents are made as root, 0755. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      pattern: ^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    purge:
                      description: 'For a `Directory` with `contentFrom`: also removes what we didn''t put there, unless a config writes it, a package owns it or it is mounted.'
                      type: boolean
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`. A directory is removed only if it is empty.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    template:
                      description: Renders the content and this resource's commands as Jinja templates.
                      type: boolean
                    type:
                      description: '`File` (default), `Directory` or `Symlink`.'
                      enum:
                      - File
                      - Directory
                      - Symlink
                      type: string
                    validate:
                      description: A command that must accept new content before it is installed. `$1` is a copy of it, which must be left as it is.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set content or contentFrom, not both
                    rule: '!(has(self.content) && has(self.contentFrom))'
                  - message: content, contentFrom and validate are for a Present File, and contentFrom also for a Directory
                    rule: '!(has(self.content) || has(self.contentFrom) || has(self.validate)) || ((!has(self.type) || self.type == ''File'' || (self.type == ''Directory'' && !has(self.content) && !has(self.validate))) && (!has(self.state) || self.state == ''Present''))'
                  - message: configMapRef, secretRef and stripComponents are for a Directory, which takes no single key or member
                    rule: '!has(self.contentFrom) || (has(self.type) && self.type == ''Directory'' ? !(has(self.contentFrom.configMapKeyRef) || has(self.contentFrom.secretKeyRef) || has(self.contentFrom.archiveMember)) : !(has(self.contentFrom.configMapRef) || has(self.contentFrom.secretRef) || has(self.contentFrom.stripComponents)))'
                  - message: purge is for a Directory with contentFrom
                    rule: '!has(self.purge) || !self.purge || (has(self.contentFrom) && has(self.type) && self.type == ''Directory'')'
                  - message: a Present Symlink needs linkTarget, and nothing else takes it
                    rule: has(self.linkTarget) == (has(self.type) && self.type == 'Symlink' && (!has(self.state) || self.state == 'Present'))
                  - message: a Symlink has no mode
                    rule: '!has(self.mode) || !has(self.type) || self.type != ''Symlink'''
                  - message: set mode or maxMode, not both, and neither on a Symlink
                    rule: '!has(self.maxMode) || (!has(self.mode) && (!has(self.type) || self.type != ''Symlink''))'
                  - message: a download can't be a template
                    rule: '!has(self.contentFrom) || !has(self.contentFrom.url) || !has(self.template) || !self.template'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              groups:
                description: Local groups.
                items:
                  description: A local group, managed with the host's own tools.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    gid:
                      description: One that another group has is refused.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    name:
                      description: The group's name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    system:
                      description: Gives a new group an ID from the system's range.
                      type: boolean
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: root is never removed
                    rule: self.name != 'root' || !(has(self.state) && self.state == 'Absent')
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              healthChecks:
                description: Commands run last, and after any reboot. They gate Ready, the uncordon and the rollout.
                items:
                  description: A command that tells whether the node works.
                  properties:
                    name:
                      description: Names the check in status.
                      maxLength: 255
                      minLength: 1
                      type: string
                    run:
                      description: The command, which changes nothing. Exit 0 means healthy.
                      type: string
                    timeout:
                      description: How long it is retried before it counts as failing. Default `2m`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                  required:
                  - name
                  - run
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              interval:
                description: How often everything is rechecked, behind the watches that catch drift as it happens. Default `10m`.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as "90s" or "1h30m"
                  rule: self.matches('^([0-9]{1,6}[hms])+$')
              kernelArguments:
                description: Arguments on the kernel's command line.
                items:
                  description: Arguments on the kernel's command line. A change drains and reboots the node, and is tried for one boot first.
                  properties:
                    absent:
                      description: Each `key`, or `key=value`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    name:
                      description: Identifies this set of arguments. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    present:
                      description: In this order, in place of any others with the same keys. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: 'kernel arguments take no rebootIf: the node reboots if /proc/cmdline differs'
                    rule: '!has(self.rebootIf)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kernelModules:
                description: Kernel modules to load or block.
                items:
                  description: A kernel module, loaded or blocked now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    name:
                      description: The module's own name, not an alias. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    options:
                      description: Parameters, as in `max_part=8 max_loop=16`. A module that nothing uses is reloaded to take them, if need be.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Loaded` (default), or `Blocked`: unloaded, and kept from loading.'
                      enum:
                      - Loaded
                      - Blocked
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Blocked module takes no options
                    rule: '!has(self.options) || !has(self.state) || self.state != ''Blocked'''
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              maintenanceWindows:
                description: 'When a drain may start. Work under way finishes. Default: at any time.'
                items:
                  description: A weekly span of time.
                  properties:
                    days:
                      description: 'The days on which the window opens, such as `[Sat, Sun]`. Default: every day.'
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      maxItems: 7
                      type: array
                    end:
                      description: When it closes, in quotes. At or before `start`, that is on the next day.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be a 24-hour time such as "22:00"
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                    start:
                      description: When it opens, in quotes, such as `"22:00"`.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be a 24-hour time such as "22:00"
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                    timeZone:
                      description: An IANA zone such as `Europe/Berlin`. Default `UTC`.
                      maxLength: 64
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 50
                type: array
              mode:
                default: Enforce
                description: '`Enforce` (default) changes hosts. `Audit` only reports what would change, though it runs `check` and health checks.'
                enum:
                - Enforce
                - Audit
                type: string
              mounts:
                description: File systems, mounted now and at every boot.
                items:
                  description: A file system, mounted now and through /etc/fstab. A boot goes on without it.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    format:
                      description: Makes the file system, but only on a device with no signature or partition table of any kind.
                      type: boolean
                    options:
                      description: Such as `noatime`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    overExisting:
                      description: Allows hiding what the directory holds.
                      type: boolean
                    path:
                      description: The mount point, which is made if it is missing. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      pattern: ^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    source:
                      description: 'As in fstab: a device, `UUID=...`, `LABEL=...`, `host:/export`, a directory to bind, or `tmpfs`. Rendered as a template.'
                      maxLength: 4095
                      minLength: 1
                      type: string
                    state:
                      description: '`Mounted` (default), or `Absent`: unmounted, never by force, and out of /etc/fstab.'
                      enum:
                      - Mounted
                      - Absent
                      type: string
                    type:
                      description: Such as `ext4`, `xfs`, `nfs`, `tmpfs`, or `none` for a bind mount. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Mounted mount needs source and type
                    rule: (has(self.source) && has(self.type)) || (has(self.state) && self.state == 'Absent')
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              nodeSelector:
                description: The nodes to configure. It must not be empty; for every node set `allNodes` instead.
                properties:
                  matchExpressions:
                    description: Requirements that a node must all meet.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 100
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have, with these values.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'is empty: give it a label with a value, or an expression'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              packages:
                description: Packages to install, pin or remove.
                items:
                  description: A package, managed with the host's apt or dnf.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    hold:
                      description: Whether the package manager keeps the package from upgrades (apt hold, dnf versionlock).
                      type: boolean
                    name:
                      description: The exact package name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    source:
                      description: A .deb or .rpm of this package, to install in place of a repository's. Its dependencies come from those.
                      properties:
                        sha256:
                          description: The SHA-256 of what the URL serves, in hex. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        url:
                          description: An http or https URL. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      required:
                      - sha256
                      - url
                      type: object
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    version:
                      description: An exact version, or a prefix ending in `*`, in quotes. The epoch may be left out. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: an Absent package takes no version or hold
                    rule: '!has(self.state) || self.state != ''Absent'' || !(has(self.version) || (has(self.hold) && self.hold))'
                  - message: an Absent package takes no source
                    rule: '!has(self.state) || self.state != ''Absent'' || !has(self.source)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              readyLabel:
                description: A label key, set to "true" on each Node while this config is Ready there.
                maxLength: 317
                minLength: 1
                type: string
              removalPolicy:
                description: 'What becomes of a resource that a node is not asked for any more: `Retain` (default) leaves it, `Revert` undoes it.'
                enum:
                - Retain
                - Revert
                type: string
              repositories:
                description: Where packages come from.
                items:
                  description: A repository for apt or dnf. Signatures are always checked.
                  properties:
                    components:
                      description: For apt, such as `main`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 20
                      type: array
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    key:
                      description: The armoured public key that signs it. With none, one that the host trusts already must.
                      type: string
                    keyFrom:
                      description: Takes the key, armoured or binary, from a ConfigMap or Secret.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. Its value is sealed to the nodes that need it.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    name:
                      description: Names the file, NAME.sources or NAME.repo, and is dnf's id. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    priority:
                      description: apt's pin for the URL's host, where the highest wins; or dnf's priority, where the lowest does.
                      format: int32
                      maximum: 32767.0
                      minimum: -32768.0
                      type: integer
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    suites:
                      description: For apt, such as `bookworm`. Left out, the repository is flat. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 20
                      type: array
                    url:
                      description: An http, https or file URL. `$(ARCH)`, `$basearch` and the like are the package manager's to fill in. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Present repository needs url
                    rule: has(self.url) || (has(self.state) && self.state == 'Absent')
                  - message: set key or keyFrom, not both
                    rule: '!(has(self.key) && has(self.keyFrom))'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              revisionHistoryLimit:
                description: How many revisions to keep for `kubectl hostconfig history` and `undo`, the latest included. Default 10, and at most 100.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              rollout:
                description: How fast a change spreads, and when it stops.
                properties:
                  canary:
                    description: These nodes finish before any other starts.
                    properties:
                      matchExpressions:
                        description: Requirements that a node must all meet.
                        items:
                          description: A condition on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for `In` and `NotIn`.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 100
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have, with these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'is empty: give it a label with a value, or an expression'
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  canarySoak:
                    description: How long the canaries must stay Ready before any other node starts. Default `0s`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  confirmWithin:
                    description: 'With `RollBack`: how long after its last change or boot a node may take to be Ready and reach the API server. Default `5m`. Keep it well above the 10 s between kubelet''s heartbeats.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  gates:
                    description: Conditions on other objects, which must all hold before another node is admitted or drained.
                    items:
                      description: A condition that must be true of each object that it matches. With no match, or on an error, it is closed.
                      properties:
                        apiVersion:
                          description: Of the objects, such as `ceph.rook.io/v1`. The chart's `gates.rules` must let the controller read them.
                          type: string
                        expr:
                          description: CEL over `object`, such as `object.status.ceph.health == "HEALTH_OK"`. At most 1,024 bytes.
                          type: string
                        kind:
                          description: Of the objects, such as `CephCluster`. It can't be `Secret`.
                          type: string
                        name:
                          description: Names the gate in status.
                          maxLength: 255
                          minLength: 1
                          type: string
                        namespace:
                          description: 'Where the objects are. Default: in any namespace.'
                          type: string
                        objectName:
                          description: Matches the object of this name.
                          type: string
                        selector:
                          description: Matches the objects with these labels. With neither this nor `objectName`, all match.
                          properties:
                            matchExpressions:
                              description: Requirements that a node must all meet.
                              items:
                                description: A condition on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              maxItems: 100
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a node must have, with these values.
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: 'is empty: give it a label with a value, or an expression'
                            rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      required:
                      - apiVersion
                      - expr
                      - kind
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set at most one of objectName and selector
                        rule: '!(has(self.objectName) && has(self.selector))'
                    maxItems: 20
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  maxFailures:
                    description: How many nodes may fail before the rollout halts. Default 0.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  maxUnavailable:
                    description: 'How many nodes may be changing at once: a number, or a percentage of those selected. Default `10%`, and at least 1.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1, or a percentage from 1% to 100%
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                  minReady:
                    description: How long a node must stay Ready before it frees its slot. Default `0s`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  onFailure:
                    description: 'What a node does when a new revision fails on it: `Halt` (default) leaves it so, `RollBack` returns to the revision before. Either way the node counts as failed.'
                    enum:
                    - Halt
                    - RollBack
                    type: string
                  progressDeadline:
                    description: How long a node may take before it counts as failed, waits for windows excluded. Default `30m`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  topologyKey:
                    description: A Node label, such as `topology.kubernetes.io/zone`. Each value is finished before the next begins, in name order, with unlabelled nodes last.
                    maxLength: 317
                    minLength: 1
                    type: string
                type: object
              scripts:
                description: Scripts, for what the other kinds can't say.
                items:
                  description: A script. With none of `check`, `runOn` and `everyBoot` it runs once per node, and again when its text, `env`, `user` or `workingDir` changes.
                  properties:
                    background:
                      description: Counts the script as done once it has started. At most one instance runs, and its exit is reported.
                      type: boolean
                    check:
                      description: A command that changes nothing. The script runs when it exits non-zero, and it must pass afterwards.
                      type: string
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    env:
                      description: Environment variables for `run`, `check` and `revert`.
                      items:
                        description: An environment variable.
                        properties:
                          name:
                            description: Letters, digits and `_`, not starting with a digit.
                            maxLength: 255
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            description: The value. Rendered as a template.
                            type: string
                          valueFrom:
                            description: Takes the value from elsewhere.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              configMapKeyRef:
                                description: A key in a ConfigMap's `data` or `binaryData`.
                                properties:
                                  key:
                                    description: The key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: A key in a Secret. Its value is sealed to the nodes that need it.
                                properties:
                                  key:
                                    description: The key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of value and valueFrom
                          rule: has(self.value) != has(self.valueFrom)
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    everyBoot:
                      description: Runs the script once per boot.
                      type: boolean
                    name:
                      description: Identifies the script, and its record of having run, within this config. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    rerunOnChange:
                      description: '`true` also runs the script when its text, `env`, `user` or `workingDir` has changed, as by a new Secret, even if `check` passes. `false` does not. Left out, a changed Secret that the script has not run with makes it fail with `RerunUndecided`.'
                      type: boolean
                    revert:
                      description: 'A command that undoes the script, run under `removalPolicy: Revert`.'
                      type: string
                    run:
                      description: The script's text. Without a shebang it runs under `sh -e`.
                      type: string
                    runFrom:
                      description: Takes the script's text from elsewhere.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. Its value is sealed to the nodes that need it.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    runOn:
                      description: Runs the script after any of these has changed.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    template:
                      description: Renders this resource's commands as Jinja templates.
                      type: boolean
                    timeout:
                      description: Ends the script and all its children after this long. Default `10m`; none for a background script.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    user:
                      description: The user to run as. Default root.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                    workingDir:
                      description: The absolute directory to run in. Default `/`.
                      maxLength: 4095
                      pattern: ^/[^\x00\n]*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set exactly one of run and runFrom
                    rule: has(self.run) != has(self.runFrom)
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              services:
                description: systemd units.
                items:
                  description: A systemd unit.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    dropIns:
                      description: Drop-ins, written to /etc/systemd/system/UNIT.d. A change restarts the unit if it is active.
                      items:
                        description: A file that adds to a unit's.
                        properties:
                          content:
                            description: Its text.
                            type: string
                          name:
                            description: The file's name, such as `10-limits`; `.conf` may be left out.
                            maxLength: 200
                            minLength: 1
                            type: string
                        required:
                        - content
                        - name
                        type: object
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    enabled:
                      description: Whether the unit starts at boot.
                      type: boolean
                    masked:
                      description: Whether the unit is masked, so that nothing can start it.
                      type: boolean
                    name:
                      description: The unit's name; `.service` may be left out. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    reloadOn:
                      description: Reloads the unit after any of these has changed. A unit that can't reload is restarted.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    restartOn:
                      description: Restarts the unit, once, after any of these has changed.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Running` or `Stopped`. Left out, triggers restart the unit only if it is active, and a missing unit is skipped.'
                      enum:
                      - Running
                      - Stopped
                      type: string
                    template:
                      description: Renders `unit`, the drop-ins and `rebootIf` as Jinja templates.
                      type: boolean
                    unit:
                      description: The unit file, written to /etc/systemd/system. A change restarts the unit if it is active.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a masked unit can't be Running or enabled
                    rule: '!has(self.masked) || !self.masked || !((has(self.state) && self.state == ''Running'') || (has(self.enabled) && self.enabled))'
                  - message: a masked unit takes no unit text
                    rule: '!has(self.masked) || !self.masked || !has(self.unit)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: Stops rolling out and repairing. Nothing is reverted.
                type: boolean
              swap:
                description: Swap files and devices.
                items:
                  description: A swap file or device, on or off now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    path:
                      description: A file, a device that has a swap signature, or with `Absent` a `*` for all that no config asks for. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    size:
                      description: Of a file, such as `2Gi`. Without it, the file must exist. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: 'path * needs state: Absent'
                    rule: self.path != '*' || (has(self.state) && self.state == 'Absent')
                  - message: Absent swap takes no size
                    rule: '!has(self.size) || !(has(self.state) && self.state == ''Absent'')'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              sysctls:
                description: Kernel parameters.
                items:
                  description: A kernel parameter, set now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    name:
                      description: Such as `net.ipv4.ip_forward`. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    value:
                      description: The value, in quotes. Spacing between several values doesn't matter. Rendered as a template.
                      maxLength: 4095
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  - value
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              updates:
                description: 'Patches the nodes: each round freezes what is pending into one set of versions, which rolls out as any change does.'
                properties:
                  disruption:
                    description: '`Drain` (default) a node before its packages are upgraded, or `None`. A reboot always takes a drain.'
                    enum:
                    - Drain
                    - None
                    type: string
                  exclude:
                    description: Packages to pass over, by name. `*` and `?` are wildcards.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  include:
                    description: Packages to take though they are held, pinned, or part of Kubernetes or the runtime. `exclude` wins over it.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  reboot:
                    description: '`IfNeeded` (default) reboots a node whenever its host asks for that, whoever made the update. `Never` only reports it.'
                    enum:
                    - IfNeeded
                    - Never
                    type: string
                  schedule:
                    description: 'When a round starts, as five cron fields such as `"0 2 * * SAT"`. Default: only on `kubectl hostconfig patch`.'
                    maxLength: 255
                    type: string
                  scope:
                    description: '`Security` (default) takes security updates and what they need. `All` takes every update.'
                    enum:
                    - Security
                    - All
                    type: string
                  timeZone:
                    description: The IANA zone of `schedule`, such as `Europe/Berlin`. Default `UTC`.
                    maxLength: 64
                    type: string
                type: object
              users:
                description: Local users, and their SSH keys.
                items:
                  description: A local user, managed with the host's own tools. What is left out is left alone.
                  properties:
                    disruption:
                      description: '`Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    exclusiveKeys:
                      description: Removes every other key from that file and from `authorized_keys2`. An empty source is refused.
                      type: boolean
                    group:
                      description: The primary group, by name. A new user gets one of its own name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    groups:
                      description: |-
                        Supplementary groups, by name. The user leaves a group that this list has added and then drops.
                        Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    home:
                      description: The home, which is made if it is missing, and never moved. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      type: string
                    locked:
                      description: Whether the account is shut to every login, also by key.
                      type: boolean
                    name:
                      description: The login name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. One that `when` skips counts as satisfied.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    shell:
                      description: The login shell, which must exist. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      type: string
                    sshKeys:
                      description: |-
                        Lines for `~/.ssh/authorized_keys`. A key that leaves this list leaves the file, also when the
                        user is dropped from the config.
                      items:
                        type: string
                      maxItems: 200
                      type: array
                    sshKeysFrom:
                      description: More such lines, from a ConfigMap or Secret.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. Its value is sealed to the nodes that need it.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    state:
                      description: '`Present` (default) or `Absent`. Removal keeps the home. A user with a process is locked until it ends.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    system:
                      description: Makes a new user a system account, with no login shell, and no home unless it has `home` or keys.
                      type: boolean
                    uid:
                      description: One that another user has is refused.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    when:
                      description: A template expression, such as `os.family == "debian"`. False skips the resource.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: root is never removed
                    rule: self.name != 'root' || !(has(self.state) && self.state == 'Absent')
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              vars:
                description: Values for templates, seen as `vars.NAME`. Each may use those before it.
                items:
                  description: A template value.
                  properties:
                    cases:
                      description: Alternatives; the first whose `when` holds wins. If none does, the var is undefined.
                      items:
                        description: One alternative for a var.
                        properties:
                          value:
                            description: The value. Rendered as a template.
                            type: string
                          when:
                            description: A template expression. Left out, the case always matches.
                            type: string
                        required:
                        - value
                        type: object
                      maxItems: 100
                      minItems: 1
                      type: array
                    name:
                      description: Letters, digits and `_`, not starting with a digit.
                      maxLength: 255
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    value:
                      description: The value. Rendered as a template.
                      type: string
                    valueFrom:
                      description: Takes the value from a ConfigMap, a Secret or the Node.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap in the operator's namespace.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        default:
                          description: The value where the source is missing.
                          type: string
                        nodeAddress:
                          description: The Node's first address of this type, such as `InternalIP`.
                          enum:
                          - InternalIP
                          - ExternalIP
                          - InternalDNS
                          - ExternalDNS
                          - Hostname
                          type: string
                        nodeAnnotation:
                          description: The key of an annotation on the Node.
                          type: string
                        nodeLabel:
                          description: The key of a label on the Node.
                          type: string
                        secretKeyRef:
                          description: A key of a Secret in the operator's namespace. Whatever uses the var counts as Secret-fed.
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation and nodeAddress
                        rule: '[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.nodeLabel), has(self.nodeAnnotation), has(self.nodeAddress)].exists_one(set, set)'
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of value, valueFrom and cases
                    rule: '[has(self.value), has(self.valueFrom), has(self.cases)].exists_one(set, set)'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - message: 'set exactly one of nodeSelector and allNodes: true'
              rule: has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)
          status:
            default:
              observedGeneration: -1
            description: How far the config has come on its nodes.
            properties:
              conditions:
                description: '`Ready`, `Reconciling`, `Stalled` and `Drifted`. During an undo, `Undone` is true once the nodes have the earlier revision.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentRevision:
                description: The last revision that finished rolling out.
                type: string
              failures:
                description: The first few nodes that fail or have a conflict. Each node's HostState has the detail.
                items:
                  description: Why one node is not Ready.
                  properties:
                    message:
                      default: ''
                      description: What is wrong, and what to do.
                      type: string
                    node:
                      default: ''
                      description: The Node's name.
                      type: string
                    reason:
                      default: ''
                      description: 'A fixed word: the agent''s, or else the controller''s.'
                      type: string
                    resource:
                      description: The first resource at fault, such as `service:haproxy`.
                      type: string
                    suspects:
                      description: The configs that changed the node just before it went down or turned unhealthy.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              history:
                description: The last `revisionHistoryLimit` revisions that the spec and its sources have made, oldest first. The last proven revision and the target of an undo are always kept.
                items:
                  description: A revision that is kept.
                  properties:
                    changeCause:
                      description: That object's `kubernetes.io/change-cause` annotation.
                      type: string
                    manager:
                      description: The field manager that had last changed the spec or a source.
                      type: string
                    number:
                      description: Counts the config's revisions, from 1. One that comes back gets a new number.
                      format: int64
                      minimum: 0.0
                      type: integer
                    revision:
                      description: A ControllerRevision in the operator's namespace.
                      type: string
                    time:
                      description: When it became the latest.
                      format: date-time
                      type: string
                    unproven:
                      description: True if the revision has not finished rolling out, was undone, or took a node down. A plain `undo` skips it.
                      type: boolean
                  required:
                  - number
                  - revision
                  - time
                  type: object
                type: array
              nodes:
                description: How many nodes are in each state.
                properties:
                  conflicted:
                    default: 0
                    description: Nodes where another config keeps a resource that this config wants otherwise.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  drifted:
                    default: 0
                    description: Nodes where Audit found something to change, or an assertion fails.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Nodes that failed three times in a row, passed `progressDeadline`, or went down just after a change.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  paused:
                    default: 0
                    description: Nodes that are paused or suspended.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Nodes that wait to be admitted.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  progressing:
                    default: 0
                    description: Nodes that have been admitted and are not done.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    description: Nodes that are Ready at `updateRevision`.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  removing:
                    default: 0
                    description: Nodes that the config has yet to come off.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  selected:
                    default: 0
                    description: Nodes that the config selects.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  unknown:
                    description: Nodes whose agent has been gone for 60 s. Left out where there is none.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  unreachable:
                    default: 0
                    description: Nodes that are skipped because they are down.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  updated:
                    default: 0
                    description: Selected nodes that have been given `updateRevision`.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                default: 0
                description: The generation that this status describes; -1 until the controller has seen the config.
                format: int64
                type: integer
              observedSources:
                description: The versions of the ConfigMaps and Secrets that this status describes.
                items:
                  description: A ConfigMap or Secret that the spec uses, as the controller last saw it.
                  properties:
                    kind:
                      default: ''
                      description: '`ConfigMap` or `Secret`.'
                      type: string
                    name:
                      default: ''
                      description: The object's name.
                      type: string
                    namespace:
                      default: ''
                      description: The operator's namespace.
                      type: string
                    resourceVersion:
                      description: The object's `metadata.resourceVersion`. Left out if the object does not exist.
                      type: string
                  type: object
                type: array
              soakedRevision:
                description: The last revision that got through `rollout.canarySoak`.
                type: string
              summary:
                description: Ready and selected nodes, such as `2/3`. Where none is selected any more, those left, such as `3 to revert`.
                type: string
              updateRevision:
                description: The revision being rolled out.
                type: string
              updates:
                description: Set where the config has `updates`.
                properties:
                  collecting:
                    description: A round waits for their answers.
                    type: boolean
                  frozenIn:
                    description: The ControllerRevision that holds the sets which were frozen last.
                    type: string
                  nextRound:
                    description: When the next round is due. A time that has passed waits for a rollout, a pause or an undo to end.
                    format: date-time
                    type: string
                  nodesPending:
                    default: 0
                    description: Nodes that have any.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nodesToReboot:
                    default: 0
                    description: Nodes whose host needs a reboot.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nodesUnknown:
                    default: 0
                    description: Nodes that have not answered the last scan, or whose list may be short.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Pending updates, summed over the nodes. Those that are passed over don't count.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  request:
                    description: The last request of `kubectl hostconfig patch` that has had its round.
                    type: string
                  scannedAt:
                    description: When the nodes were last asked to refresh their index.
                    format: date-time
                    type: string
                  schedule:
                    description: The schedule and zone that `nextRound` is by.
                    type: string
                type: object
              waits:
                description: The first few other nodes that are not Ready, and what each waits for.
                items:
                  description: Why one node is not Ready.
                  properties:
                    message:
                      default: ''
                      description: What is wrong, and what to do.
                      type: string
                    node:
                      default: ''
                      description: The Node's name.
                      type: string
                    reason:
                      default: ''
                      description: 'A fixed word: the agent''s, or else the controller''s.'
                      type: string
                    resource:
                      description: The first resource at fault, such as `service:haproxy`.
                      type: string
                    suspects:
                      description: The configs that changed the node just before it went down or turned unhealthy.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HostConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: hostconfig/templates/crds.yaml
# Generated from the types in crds/src.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hoststates.hostconfig.dev
spec:
  group: hostconfig.dev
  names:
    kind: HostState
    plural: hoststates
    shortNames:
    - hs
    singular: hoststate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Configs
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.agent.version
      name: Agent
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The configs assigned to the Node of the same name, and how each is doing there.
        properties:
          spec:
            description: What the controller asks of the node. Not for users to edit.
            properties:
              assignments:
                description: One per config, sorted by config. A config that is in neither list is retained, never reverted.
                items:
                  description: 'One revision of one config on this node: the unit of rollout.'
                  properties:
                    admission:
                      description: 'How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    confirmWithin:
                      description: The config's `rollout.confirmWithin`. Set only where its `rollout.onFailure` is `RollBack`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    handover:
                      description: Resources that this revision drops and another config is about to claim. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: Changes with `revision`, `mode` and `nodeValues`, and with nothing else. The agent echoes it.
                      type: string
                    interval:
                      description: The config's `interval`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    mode:
                      description: '`Enforce` or `Audit`.'
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    nodeValues:
                      additionalProperties:
                        type: string
                      description: The values of the vars that come from the Node, by var name. Those that it lacks are left out.
                      type: object
                    preview:
                      description: Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
                      properties:
                        diff:
                          description: Include content diffs.
                          type: boolean
                        of:
                          description: That config's name.
                          type: string
                        validate:
                          description: Run each `validate` on a copy of the new content.
                          type: boolean
                      required:
                      - of
                      type: object
                    removalPolicy:
                      description: The config's `removalPolicy`, which applies to the resources that this revision drops.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    revision:
                      description: A ControllerRevision in the operator's namespace.
                      type: string
                    sealedFor:
                      description: The UID of the ControllerRevision that `sealedKey` opens.
                      type: string
                    sealedKey:
                      description: The key to the revision's secrets, which only this node can open.
                      properties:
                        ciphertext:
                          description: The age file.
                          type: string
                        recipient:
                          description: A digest of the public key that it is sealed to.
                          type: string
                      required:
                      - ciphertext
                      - recipient
                      type: object
                    soaking:
                      description: The node is a canary and `rollout.canarySoak` is not over, so it keeps what it needs to roll back.
                      type: boolean
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  - revision
                  type: object
                maxItems: 1000
                type: array
              drain:
                description: The node's drain, while one is under way or granted.
                properties:
                  assignments:
                    description: The ids of the assignments and removals that may use it.
                    items:
                      type: string
                    type: array
                  granted:
                    description: True once the pods are gone, so that disruptive work may start.
                    type: boolean
                  grantedAt:
                    description: When an id was last granted.
                    format: date-time
                    type: string
                  startedAt:
                    description: When the drain began.
                    format: date-time
                    type: string
                required:
                - assignments
                - startedAt
                type: object
              failedDrain:
                description: The last drain, if it timed out and is still needed.
                properties:
                  message:
                    description: What was in its way.
                    type: string
                  retryAt:
                    description: When it may be tried again.
                    format: date-time
                    type: string
                required:
                - message
                - retryAt
                type: object
              joining:
                description: The configs that selected the Node when it joined and have yet to reach it. They skip the budget.
                items:
                  type: string
                type: array
              paused:
                description: 'The Node''s `hostconfig.dev/paused` annotation: `*`, or config names.'
                items:
                  type: string
                type: array
              removals:
                description: Configs to take off the node.
                items:
                  description: An order to take a config off the node. The node's own ledger says what that involves.
                  properties:
                    admission:
                      description: 'How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    handover:
                      description: Resources that another config is about to claim. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: The agent echoes it.
                      type: string
                    removalPolicy:
                      description: For the resources that have no policy of their own.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  type: object
                type: array
              scans:
                description: One for each config that selects the node and has `updates`, sorted by config.
                items:
                  description: An order to refresh the package index once, and from then on to report what is pending.
                  properties:
                    config:
                      description: The HostConfig's name.
                      type: string
                    exclude:
                      description: The config's `updates.exclude`.
                      items:
                        type: string
                      type: array
                    id:
                      description: Changes with each round, and with the fields below. The agent echoes it.
                      type: string
                    include:
                      description: The config's `updates.include`.
                      items:
                        type: string
                      type: array
                    scope:
                      description: The config's `updates.scope`.
                      enum:
                      - Security
                      - All
                      type: string
                  required:
                  - config
                  - id
                  type: object
                type: array
            type: object
          status:
            description: What the node's agent last reported. It stands while the agent is gone; the HostConfig's status tells.
            properties:
              agent:
                description: The agent that wrote this.
                properties:
                  format:
                    default: 0
                    description: The highest format of revisions and assignments that it understands.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  publicKey:
                    description: The age recipient that secrets are sealed to. The private half never leaves the host.
                    type: string
                  version:
                    default: ''
                    description: Its release.
                    type: string
                type: object
              conditions:
                description: '`Ready`: every config is.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              configs:
                description: One per assignment and removal.
                items:
                  description: One config on one node.
                  properties:
                    conditions:
                      description: '`Ready`; in Audit or with assertions `Drifted`; after a rollback `Healthy`. `lastTransitionTime` starts again with each `id`.'
                      items:
                        description: Condition contains details for one aspect of the current state of this API Resource.
                        properties:
                          lastTransitionTime:
                            description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                            format: date-time
                            type: string
                          message:
                            description: message is a human readable message indicating details about the transition. This may be an empty string.
                            type: string
                          observedGeneration:
                            description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                            format: int64
                            type: integer
                          reason:
                            description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                            type: string
                          status:
                            description: status of the condition, one of True, False, Unknown.
                            type: string
                          type:
                            description: type of condition in CamelCase or in foo.example.com/CamelCase.
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    drainWaitsFor:
                      description: The work on the host that this would wait behind. The node is not drained until that is over.
                      type: string
                    enforcing:
                      description: An older revision that stays in force meanwhile, as while the node waits for a drain, or after a rollback.
                      type: string
                    id:
                      default: ''
                      description: The id of the assignment or removal that this answers.
                      type: string
                    name:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    needs:
                      description: Set while there is work that needs the node drained, whether or not it is yet.
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    omitted:
                      description: How many entries were left out of each of these lists, to keep the status small.
                      properties:
                        plan:
                          description: From `plan`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        resources:
                          description: From `resources`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        skipped:
                          description: From `skipped`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                      type: object
                    phase:
                      default: Applying
                      description: '`Applying`, `Waiting`, `Retrying`, `Failed`, `Conflict`, `Paused`, `Ready` or `Removed`.'
                      enum:
                      - Applying
                      - Waiting
                      - Retrying
                      - Failed
                      - Conflict
                      - Paused
                      - Ready
                      - Removed
                      type: string
                    plan:
                      description: What Enforce would do, in order. Filled in Audit, and while the node waits for a drain. Last come the assertions that fail.
                      items:
                        description: Something that Enforce would do or run into.
                        properties:
                          action:
                            default: ''
                            description: Such as `install`, `update content` or `restart`; `fail` where it would fail; `unknown` where nothing can be said yet; `does not hold` for an assertion.
                            type: string
                          detail:
                            description: Why it would fail, or what it is unknown until.
                            type: string
                          diff:
                            description: A unified diff, on request, and only of a world-readable file that no Secret feeds.
                            type: string
                          disruption:
                            description: The drain or reboot that it needs.
                            enum:
                            - Drain
                            - Reboot
                            type: string
                          found:
                            description: What the host has. Left out where it is right, and only another change makes this one due.
                            type: string
                          output:
                            description: The end of the output of the command that found it. Withheld where a Secret feeds the resource.
                            type: string
                          resource:
                            default: ''
                            description: Such as `service:haproxy`.
                            type: string
                          rule:
                            description: The entry of the spec that asks for it, where that is written otherwise.
                            type: string
                          since:
                            description: Since when the node has reported it, without a break.
                            format: date-time
                            type: string
                          wanted:
                            description: What it should have in place of that.
                            type: string
                        type: object
                      type: array
                    resources:
                      description: The resources that are not Ready, causes before what they block, then those with a remark.
                      items:
                        description: A resource or health check that is not Ready, or that has a remark.
                        properties:
                          attempts:
                            description: Failures in a row.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          blockedBy:
                            description: The resource that this one waits for.
                            type: string
                          message:
                            default: ''
                            description: What is wrong, and what to do.
                            type: string
                          nextRetry:
                            description: When it is tried again at the latest.
                            format: date-time
                            type: string
                          output:
                            description: The end of the failed command's output. Withheld where a Secret feeds the resource.
                            type: string
                          ready:
                            description: True where this is only a remark.
                            type: boolean
                          reason:
                            default: ''
                            description: A fixed word, listed in the troubleshooting guide.
                            type: string
                          resource:
                            default: ''
                            description: Such as `file:/etc/motd` or `healthCheck:http`.
                            type: string
                        type: object
                      type: array
                    revision:
                      description: That assignment's revision.
                      type: string
                    skipped:
                      description: What `when` skips on this node, as written. In Enforce, only assertions are listed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              history:
                description: |-
                  The latest changes and repairs, oldest first, each a line of JSON. `kubectl hostconfig history --node`
                  reads them. The host's journal has them all.
                type: string
              moreConfigs:
                description: 'The rest of `configs`, on a node with too many for the size limit: a JSON list, in gzip and base64.'
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              omitted:
                description: How many list entries were left out to keep the status small, of all lists together.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              omittedRetained:
                description: How many of those are from `retained`.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              platform:
                description: The host, as that agent found it when it started.
                properties:
                  arch:
                    default: ''
                    description: '`amd64` or `arm64`.'
                    type: string
                  container:
                    default: false
                    description: Whether the node is a container, which shares its kernel.
                    type: boolean
                  etcLasts:
                    default: false
                    description: Whether /etc outlasts a boot.
                    type: boolean
                  etcWritable:
                    default: false
                    description: Whether /etc can be written.
                    type: boolean
                  os:
                    default: ''
                    description: The id and version from os-release, such as `ubuntu 24.04`.
                    type: string
                  packageManager:
                    description: '`apt`, `dnf` or `dnf5`, if it has one of them.'
                    type: string
                  security:
                    description: '`AppArmor`, `SELinux` or `SELinux (permissive)`, if one is on.'
                    type: string
                  stateLasts:
                    default: false
                    description: Whether the agent's state directory outlasts a boot.
                    type: boolean
                  systemd:
                    description: 'How systemd is reached, if it runs: `DBus` or `PrivateSocket`.'
                    type: string
                type: object
              repairs:
                description: The latest repairs of drift, oldest first.
                items:
                  description: Drift that was put right.
                  properties:
                    action:
                      description: What was done.
                      type: string
                    config:
                      description: The config that asked for the resource.
                      type: string
                    resource:
                      description: Such as `file:/etc/motd`.
                      type: string
                    sequence:
                      description: Counts the node's repairs, from 1.
                      format: int64
                      minimum: 0.0
                      type: integer
                    time:
                      description: When.
                      format: date-time
                      type: string
                  required:
                  - action
                  - config
                  - resource
                  - sequence
                  - time
                  type: object
                type: array
              retained:
                description: What configs have left on the host and nothing manages now.
                items:
                  description: Something left on the host.
                  properties:
                    config:
                      default: ''
                      description: The config that last claimed it.
                      type: string
                    message:
                      description: Why Revert left it, where that is the cause.
                      type: string
                    resource:
                      default: ''
                      description: Such as `package:haproxy`.
                      type: string
                  type: object
                type: array
              summary:
                default: ''
                description: Ready and assigned configs, such as `2/3`.
                type: string
              updates:
                description: One for each scan that the node has answered. `kubectl hostconfig updates` reads them.
                items:
                  description: What a node lacks now, by the index of its last scan.
                  properties:
                    config:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    id:
                      default: ''
                      description: The id of the scan that this answers.
                      type: string
                    packages:
                      description: 'A line for each package: its name, its version or `-`, the new version, and why it is passed over, if it is.'
                      type: string
                    platform:
                      default: ''
                      description: The OS release and architecture, such as `debian 12 amd64`.
                      type: string
                    problem:
                      description: Why the list may be short, as where a repository can't be reached.
                      type: string
                    reboot:
                      description: Why the host needs a reboot, if it does.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HostState
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch]}
  # The admission policy narrows this to one node.
  - {apiGroups: [hostconfig.dev], resources: [hoststates/status], verbs: [patch]}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostconfig-controller
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  # It deletes only the temporary configs of the plugin's `plan`, `run` and `reboot`.
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs/status], verbs: [patch]}
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # To tell the deletion of a config from that of its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [hostconfigs.hostconfig.dev]
    verbs: [get]
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostconfig-controller
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostconfig-controller}
subjects:
  - {kind: ServiceAccount, name: hostconfig-controller, namespace: "hostconfig"}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get]}
---
# Source: hostconfig/templates/agent-rbac.yaml
# Kubelet's Lease shows that it has reached the API server since a restart.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-agent
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [configmaps, pods, secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [hostconfig-controller-key], verbs: [get]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostconfig-controller], verbs: [get, update]}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-agent
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}

---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-controller}
subjects:
  - {kind: ServiceAccount, name: hostconfig-controller, namespace: "hostconfig"}

---
# Source: hostconfig/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  updateStrategy:
    # Never a surge: a host has one writer.
    rollingUpdate: {maxUnavailable: 34%, maxSurge: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hostconfig
      app.kubernetes.io/instance: "hostconfig"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostconfig
        app.kubernetes.io/instance: "hostconfig"
        app.kubernetes.io/component: agent
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: hostconfig-agent
      hostPID: true
      # The agent must run before the CNI, so it uses the node's network and resolver.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      priorityClassName: "system-node-critical"
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: agent
          image: "hostconfig:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/hostconfig-agent]
          args:
            - run
            - --log-format=text
            - --probe-address=127.0.0.1:9732
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: HOSTCONFIG_DOWNLOAD_PROXY
              value: ""
            - {name: HOSTCONFIG_DOWNLOAD_NO_PROXY, value: ""}
            - {name: HOSTCONFIG_DOWNLOAD_CA, value: ""}
            - {name: HOSTCONFIG_DOWNLOAD_MAX_BYTES, value: "2147483648"}
            - {name: HOSTCONFIG_DOWNLOAD_TIMEOUT, value: "30m"}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /healthz}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 5m
              memory: 24Mi

---
# Source: hostconfig/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: hostconfig
      app.kubernetes.io/instance: "hostconfig"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostconfig
        app.kubernetes.io/instance: "hostconfig"
        app.kubernetes.io/component: controller
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: hostconfig-controller
      priorityClassName: "system-cluster-critical"
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      hostNetwork: false
      enableServiceLinks: false
      tolerations:
        # Only the controller lifts these, so it must be able to run where every node has them.
        - {key: hostconfig.dev/not-ready, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hostconfig
                    app.kubernetes.io/instance: "hostconfig"
                    app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "hostconfig:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/hostconfig-controller]
          args:
            - --probe-address=[::]:9731
            - --log-format=text
            - --drain-max-concurrent=1
            - --drain-timeout=15m
            - --drain-retry-after=5m
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: HOSTCONFIG_AGENT_PODS
              value: app.kubernetes.io/name=hostconfig,app.kubernetes.io/instance=hostconfig,app.kubernetes.io/component=agent
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: probes, containerPort: 9731}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi

---
# Source: hostconfig/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [hostconfig.dev], apiVersions: ["*"], operations: [UPDATE], resources: [hoststates/status]}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:hostconfig:hostconfig-agent'
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      message: an agent may write only the status of its own node's HostState
      reason: Forbidden
---
# Source: hostconfig/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: hostconfig-agent
  validationActions: [Deny]
