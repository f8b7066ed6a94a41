version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        only-cmd-draws:
          files: ["$all", "!**/cmd/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/internal/cli", desc: the engine reports events}
        no-tools-in-the-product:
          files: ["$all", "!**/internal/dev/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/internal/dev", desc: for tests and tools}
        library:
          files: ["**/checksum/*.go", "**/rdb/*.go", "**/aof/*.go", "**/rewrite/*.go", "**/internal/keyspace/**", "**/internal/pipeline/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/internal/storage", desc: the library lies below it}
            - {pkg: "github.com/rdbtool/rdbtool/internal/dataset", desc: the library lies below it}
            - {pkg: "github.com/rdbtool/rdbtool/internal/server", desc: the library lies below it}
            - {pkg: "github.com/rdbtool/rdbtool/internal/inspect", desc: the library lies below it}
        aof:
          files: ["**/checksum/*.go", "**/rdb/*.go", "**/aof/*.go", "**/internal/codec/**", "**/internal/base/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/rewrite", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/keyspace", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/storage", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/repair", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/dataset", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/server", desc: it lies above}
            - {pkg: "github.com/rdbtool/rdbtool/internal/inspect", desc: it lies above}
        rdb:
          files: ["**/checksum/*.go", "**/rdb/*.go", "**/internal/base/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/aof", desc: it lies above}
        checksum:
          files: ["**/checksum/*.go", "**/internal/base/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/rdb", desc: it lies above}
        storage:
          files: ["**/internal/storage/**", "!$test"]
          list-mode: lax
          allow: ["github.com/rdbtool/rdbtool/internal/base"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool", desc: it knows only bytes}
        sinks:
          files: ["**/internal/inspect/digest/**", "**/internal/inspect/diff/**", "**/internal/inspect/get/**", "**/internal/inspect/report/**", "**/internal/server/restore/**", "!$test"]
          deny:
            - {pkg: "github.com/rdbtool/rdbtool/internal/dataset/source", desc: a sink imports no source}
    forbidigo:
      forbid:
        - pattern: ^os\.(Open|OpenFile|OpenRoot|OpenInRoot|DirFS|Stat|Lstat|ReadDir|ReadFile|Readlink)$
          msg: read through an fsys.Tree
        - pattern: ^filepath\.(Glob|EvalSymlinks|Walk|WalkDir)$
          msg: read through an fsys.Tree
        - pattern: ^os\.(Create|CreateTemp|WriteFile|CopyFS|Mkdir|MkdirAll|MkdirTemp|Remove|RemoveAll|Rename|Link|Symlink|Truncate|Chmod|Chown|Lchown|Chtimes)$
          msg: write a storage.Output, or through an fsys.FS
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
  exclusions:
    rules:
      - path: (^|/)internal/(base/fsys|storage|dev)/|_test\.go$
        linters: [forbidigo]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
