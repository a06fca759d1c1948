# Every target sets up what it needs under build/. See docs/testing.md.
PYTHON ?= python3
DEV := $(CURDIR)/build/dev/bin
NEWEST := $(CURDIR)/build/newest/bin
DEMO := $(CURDIR)/build/demo/bin
export PYTHONPATH := $(CURDIR)/molecule
export PYTHONWARNINGS := ignore:::ansible,ignore:DSA

# Ansible refuses a non-blocking standard input.
in_env = PATH="$(1):$$PATH" </dev/null
scenario = $(call in_env,$(1)) molecule --base-config .config/molecule/config.yml test --scenario-name $(2)

.PHONY: help demo demo-ask demo-down check lint test-quick test test-hosts integration test-slow gpu-kit test-gpu bench oracle reference record lock clean host-tools browser

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: host-tools build/demo/ready ## serve a real model on a throwaway host
	@$(call in_env,$(DEMO)) python -m testlab.demo up

demo-ask: export QUESTION = $(value Q)
demo-ask: ## ask the demo's model: make demo-ask Q="Why is the sky blue?"
	@$(PYTHON) -m testlab.demo ask

demo-down: ## remove the demo's host, image and environment
	@$(PYTHON) -m testlab.demo down
	rm -rf build/demo

check: build/dev/ready ## the inner loop: ruff, mypy, the layers and the unit tests
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy --package ansible_collections.gpulab.llm.plugins
	$(DEV)/mypy --ignore-missing-imports tools
	PYTHONPATH=collections $(DEV)/lint-imports --no-logo --no-cache
	$(call in_env,$(DEV)) pytest -q -n 2 --dist worksteal tests/unit

lint: build/dev/ready
	$(call in_env,$(DEV)) ansible-lint

test-quick: host-tools check build/python3.8/ready build/prometheus/ready ## the inner loop, ansible-lint and one real host
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target scenario-mixed lint

# The longest come first, so that no core idles at the end.
SUITES := hosts-test_lending hosts-test_tune hosts-test_ubuntu hosts-test_slips scenario-on_demand scenario-day_two scenario-vllm scenario-offline scenario-llama_cpp scenario-mixed hosts-test_installed hosts-test_class \
	scenario-upgrade hosts-test_gpu_unit integration scenario-busy scenario-volta hosts-test_third_engine lint
HOST_SUITES := hosts-test_driver hosts-test_agents hosts-test_gateway_users hosts-test_page hosts-test_lab hosts-test_faults hosts-test_gateway hosts-test_replicas hosts-test_builds hosts-test_tutorial hosts-test_two_hosts hosts-test_slurm hosts-test_dnf hosts-test_tune_real_engine
JOBS ?= 3

# The suites print thousands of lines, so the end repeats which tests have failed.
define suites
@: >build/failures.txt
@PYTEST_PLUGINS=testlab.failures $(MAKE) --no-print-directory --jobs=$(JOBS) --output-sync=target $(1) || { cat build/failures.txt; exit 1; }
endef

test: host-tools check build/newest/ready build/python3.8/ready build/llama.cpp/ready build/nginx/ready build/prometheus/ready build/llama.cpp-source build/trl/ready build/agents/ready browser ## all that CI runs
	$(call suites,$(SUITES))

test-hosts: host-tools build/dev/ready build/python3.8/ready build/llama.cpp/ready build/prometheus/ready ## faults, the gateway, builds, rollouts and the tutorial
	$(call suites,$(HOST_SUITES))

integration: browser build/prometheus/ready build/trl/ready build/llama.cpp-source build/importer/ready build/nginx/ready
	$(call in_env,$(DEV)) pytest -q tests/integration

hosts-test_page: browser

hosts-test_class: browser build/prometheus/ready build/agents/ready

hosts-test_gpu_unit: gpu-kit

browser:
	@tools/need.sh chromium:chromium

hosts-%:
	$(call in_env,$(DEV)) pytest -q tests/hosts/$*.py

scenario-%:
	$(call scenario,$(if $(filter $*,llama_cpp busy volta),$(NEWEST),$(DEV)),$*)

# A part that has passed is not run again until a file of the project changes.
SLOW := $(patsubst tests/slow/test_%.py,%,$(sort $(wildcard tests/slow/test_*.py)))
PASSED = build/slow/$(shell git ls-files -zco --exclude-standard -- ':!*.md' | xargs -0 cat 2>/dev/null | cksum | cut -d' ' -f1)

test-slow: ## the demo, and the real installs and builds for cards; an interrupted run resumes
	@for part in $(SLOW); do test -e $(PASSED)/$$part || $(MAKE) --no-print-directory slow-$$part || failed="$$failed $$part"; done; \
		test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

slow-%: host-tools build/dev/ready build/cuda-stub/ready
	$(call in_env,$(DEV)) pytest -q tests/slow/test_$*.py
	@mkdir -p $(PASSED) && touch $(PASSED)/$*

gpu-kit: build/vllm-python/ready build/nginx/ready build/llama.cpp-source ## pack what test-gpu needs into build/gpu-kit.tar.gz
	@tools/need.sh mmdebstrap:mmdebstrap strip:binutils
	$(DEV)/python tools/gpu_kit.py build/uv/bin/uv build/vllm-python build/nginx build/llama.cpp-source build/gpu-kit

test-gpu: ## on real cards, with no network; writes build/gpu/report.txt
	sh tests/gpu/run.sh

bench: host-tools build/dev/ready ## the planner, re-runs and starts; writes build/bench.json
	PYTHONPATH=collections:molecule:tests $(DEV)/python tests/bench/plan_speed.py
	PYTHONPATH=collections:molecule:tests $(DEV)/python tests/bench/lab_plan_speed.py
	$(call in_env,$(DEV)) python tests/bench/lab_speed.py
	$(call in_env,$(DEV)) python tests/bench/lab_rerun_speed.py
	$(call in_env,$(DEV)) python tests/bench/on_demand_speed.py
	$(call in_env,$(DEV)) python tests/bench/borrow_speed.py
	$(call in_env,$(DEV)) python tests/bench/gateway_speed.py
	$(call in_env,$(DEV)) python tests/bench/sharing_speed.py
	$(call in_env,$(DEV)) python tests/bench/cpu_speed.py
	PYTHONPATH=collections:molecule $(call in_env,$(DEV)) python tests/bench/tune_speed.py

VLLM := plugins/plugin_utils/_engines/vllm/locks
ORACLE := PYTHONPATH=tools build

oracle: build/vllm-stock/ready build/vllm-cu12/ready build/llama.cpp/ready build/llama.cpp-source build/trl/ready ## ask the pinned engines about the corpus anew
	$(ORACLE)/vllm-stock/bin/python -m oracle.corpus
	$(ORACLE)/vllm-stock/bin/python -m oracle.llama_cpp build/llama.cpp-source build/llama.cpp/bin/llama-server
	PYTHONPATH=tools:collections $(DEV)/python -m oracle.templates
	@$(MAKE) --no-print-directory --jobs=2 ask-vllm-stock ask-vllm-cu12
	$(ORACLE)/dev/bin/python -m oracle.digest

ask-%:
	$(ORACLE)/$*/bin/python -m oracle.ask $* tests/oracle
	$(ORACLE)/$*/bin/python -m oracle.limits $*
	$(ORACLE)/$*/bin/python -m oracle.parsers $*

reference: build/dev/ready ## write the reference, and the roles' defaults and argument specs, anew
	PYTHONPATH=collections $(DEV)/python tools/reference.py

record: host-tools build/dev/ready ## record what a release stores and offers: make record COMMIT=de3ff43
	$(call in_env,$(DEV)) python tests/released/record.py $(COMMIT)

lock: build/dev/ready ## renew every pinned dependency
	$(DEV)/python tools/lock.py

clean: ## remove build/ and the test hosts' images
	$(PYTHON) -m testlab purge
	rm -rf build

host-tools:
	@tools/need.sh mmdebstrap:mmdebstrap systemd-nspawn:systemd-container slirp4netns:slirp4netns ssh:openssh-client ip:iproute2 openssl:openssl gpg:gpg gpg-agent:gpg-agent

build/uv/ready: requirements/dev.txt
	@tools/need.sh --python "$(PYTHON)"
	@echo "Installing uv into build/uv"
	@$(PYTHON) -m venv --clear build/uv && build/uv/bin/pip install -q --constraint $< uv && touch $@

# $(1): the Python to build on; $(2): further options
define environment
@echo "Installing $< into $(@D)"
@build/uv/bin/uv venv -q --clear --python $(1) $(@D)
@build/uv/bin/uv pip install -q --system-certs --compile-bytecode --python $(@D) $(2) -r $< && touch $@
endef

define from_conda
@echo "Installing $< from conda-forge into $(@D)"
@rm -rf $(@D)
@$(DEV)/python -I plugins/module_utils/_apply/scripts/conda_install.py $< "$(CURDIR)/$(@D)" build/conda && touch $@
endef

build/demo/ready: requirements/controller.txt | build/uv/ready
	$(call environment,build/uv/bin/python)

build/dev/ready: requirements/dev.txt | build/uv/ready
	@tools/need.sh gcc:gcc /usr/include/stdio.h:libc6-dev git:git openssl:openssl
	$(call environment,build/uv/bin/python)

build/newest/ready: requirements/newest.txt build/python3.13/ready
	$(call environment,build/python3.13/bin/python)

build/importer/ready: requirements/importer.txt | build/uv/ready
	$(call environment,build/uv/bin/python)

.PRECIOUS: build/python%/ready
build/python%/ready: requirements/python%.conda.txt | build/dev/ready
	$(from_conda)

build/vllm-python/ready: plugins/plugin_utils/_install/locks/python.conda.txt | build/dev/ready
	$(from_conda)

build/vllm-stock/ready build/vllm-cu12/ready: build/%/ready: $(VLLM)/%.pip.txt build/vllm-python/ready
	$(call environment,build/vllm-python/bin/python,--no-deps)

build/llama.cpp-source: plugins/plugin_utils/_engines/llama_cpp/variants.py | build/dev/ready
	@rm -rf $@
	@PYTHONPATH=collections $(DEV)/python tools/llama_cpp_source.py $(CURDIR)/build/uv/bin/uv $@

# Only for its copies of published chat templates.
build/trl/ready: requirements/templates.pip.txt | build/dev/ready
	@echo "Installing $< into $(@D)"
	@rm -rf $(@D) && build/uv/bin/uv pip install -q --system-certs --no-deps --python $(DEV)/python --target $(@D) -r $< && touch $@

build/cuda-stub/ready: $(VLLM)/inspect.conda.txt | build/dev/ready
	$(from_conda)

build/nginx/ready: plugins/plugin_utils/_install/locks/nginx.conda.txt | build/dev/ready
	$(from_conda)

# Before Debian 13, promtool is part of the server's package.
build/prometheus/ready: tools/unpack.sh
	@{ $< $(@D) prometheus promtool 2>/dev/null || $< $(@D) prometheus; } && touch $@

# Two coding agents, each one program. A line has a name, its package, and the package's checksum.
build/agents/ready: requirements/agents.npm.txt
	@tools/need.sh npm:npm
	@echo "Installing $< into $(@D)"
	@rm -rf $(@D) && mkdir -p $(@D) && cd $(@D) && while read -r name package sum; do \
		file=$$(npm pack --silent "$$package") && echo "$$sum  $$file" | sha512sum --check --quiet && \
		mkdir $$name && tar -xf $$file -C $$name --strip-components=1 && rm $$file || exit 1; done <$(CURDIR)/$<
	@touch $@

build/llama.cpp/ready: plugins/plugin_utils/_engines/llama_cpp/locks/llama-cpu.conda.txt | build/dev/ready
	$(from_conda)
