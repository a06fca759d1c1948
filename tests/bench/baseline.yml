---
- name: Serve models with plain tasks, as one would without the collection
  hosts: all
  become: true
  vars:
    ansible_pipelining: true
  handlers:
    - name: Restart
      ansible.builtin.systemd_service:
        name: plain-{{ item.name }}
        state: restarted
        daemon_reload: true
      loop: "{{ plain_models }}"
  tasks:
    - name: Add the account
      ansible.builtin.user:
        name: plain
        system: true

    - name: Make folders
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        mode: "0755"
      loop: [/etc/plain, /var/lib/plain]

    - name: Check the engine's version
      ansible.builtin.command: /opt/stand-in/engine --version
      changed_when: false

    - name: Write environment files
      ansible.builtin.copy:
        dest: /etc/plain/{{ item.name }}.env
        content: "CUDA_DEVICE_ORDER=PCI_BUS_ID\nCUDA_VISIBLE_DEVICES={{ item.gpus[0] }}\n"
        mode: "0600"
      loop: "{{ plain_models }}"
      notify: Restart

    - name: Write units
      ansible.builtin.copy:
        dest: /etc/systemd/system/plain-{{ item.name }}.service
        content: |
          [Service]
          User=plain
          EnvironmentFile=/etc/plain/{{ item.name }}.env
          ExecStart=/opt/stand-in/engine serve {{ item.model }} --port {{ item.port }}
          Restart=always
          [Install]
          WantedBy=multi-user.target
        mode: "0644"
      loop: "{{ plain_models }}"
      notify: Restart

    - name: Restart what changed
      ansible.builtin.meta: flush_handlers

    - name: Start and enable them
      ansible.builtin.systemd_service:
        name: plain-{{ item.name }}
        state: started
        enabled: true
      loop: "{{ plain_models }}"

    - name: Check their health
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item.port }}/health
      loop: "{{ plain_models }}"
      register: health
      until: health.status == 200
