apiVersion: 1

providers:
  - name: fabricscope
    type: file
    folder: fabricscope
    options:
      path: /usr/share/fabricscope/dashboards
