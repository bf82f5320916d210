"""Files laid out as each program writes them. tests/cluster runs the real programs."""

import pwd
import shutil
import time

import pytest

from tests.faults.hung import hung

LAYOUTS = {
    "torch.save": "save('any/name'); sleep(0.2)",
    "Lightning": """
write('tmpab12cd34', weights('pytorch-lightning_version'))
os.rename('tmpab12cd34', 'last.ckpt')""",
    "Hugging Face Trainer": """
save('out/checkpoint-5/optimizer.pt'); write('out/checkpoint-5/trainer_state.json', b'{}\\n')""",
    "DeepSpeed": "save('ds/global_step9/mp_rank_00_model_states.pt'); write('ds/latest', b'x')",
    "Megatron": """
save('m/iter_0000009/mp_rank_00/model_optim_rng.pt')
write('m/latest_checkpointed_iteration.txt', b'9')""",
    "PyTorch distributed checkpoint": """
save('d/__0_0.distcp'); write('d/.metadata.tmp', b'x')
os.rename('d/.metadata.tmp', 'd/.metadata')""",
    "Orbax": """
write('o/5.orbax-checkpoint-tmp/default.orbax-checkpoint-tmp/d/1', bytes(99999))
step = 'o/5.orbax-checkpoint-tmp'
os.rename(f'{step}/default.orbax-checkpoint-tmp', f'{step}/default')
sleep(0.1); os.rename('o/5.orbax-checkpoint-tmp', 'o/5')""",
    "AMBER": """
open('/proc/self/comm', 'w').write('pmemd.cuda'); sleep(1.1)
write('md.rst7', bytes(50000)); sleep(1); write('md.rst7', bytes(50000))""",
    "NAMD": "print('FINISHED WRITING RESTART VELOCITIES')",
    "printed": "print('gpueff: checkpoint')",
}
SERVER = """
import http.server
http.server.HTTPServer(('127.0.0.1', 8111), type('H', (http.server.SimpleHTTPRequestHandler,), {
    'do_PUT': lambda h: (h.rfile.read(int(h.headers['Content-Length'])), h.send_error(418))
})).serve_forever()"""
DECOYS = {
    "half written": "write('model.pt', weights()[:200_000])",
    "a set without its last file": "save('out/checkpoint-5/optimizer.pt'); save('d/__0_0.distcp')",
    "Orbax, unfinished": LAYOUTS["Orbax"].rpartition("\n")[0],
    "bare tensors": "write('embeddings.pt', weights('tensor'))",
    "settings": "write('training_args.bin', weights('ddp_find_unused_parametersq'))",
    "copied by cp": "subprocess.run(['cp', 'base.pt', 'model.pt'])",
    "copied by Python": "shutil.copy('base.pt', 'model.pt'); shutil.copy('base.pt', 'model2.pt')",
    "downloaded": """
from urllib.request import urlretrieve
sleep(1.5); urlretrieve('http://127.0.0.1:8111/base.pt', 'model.pt')""",
    "sent to an object store": """
from http.client import HTTPConnection
put = HTTPConnection('127.0.0.1', 8111); put.request('PUT', '/a', weights()); put.getresponse()""",
    "written where nothing watches": "save(os.path.abspath('../far/away.pt'))",
    "another program's restart file": "for _ in 'ab': write('a.rst', bytes(9999)); sleep(1)",
}


@pytest.mark.parametrize("rule", LAYOUTS)
def test_a_checkpoint_is_seen(node, rule):
    attempt = node.job(LAYOUTS[rule])
    assert (attempt["checkpoint_source"], attempt["checkpoints"]) == (rule, 1)
    assert attempt["seconds_at_risk"] <= 2
    assert attempt["hours"]["lost_unconfirmed"] == 0


@pytest.mark.parametrize("decoy", DECOYS)
def test_what_may_or_may_not_be_one_cannot_be_told(node, decoy):
    (node.folder / "far").mkdir()
    shutil.chown(node.folder / "far", "daemon")
    node.spawn("save('base.pt')\n" + SERVER)
    time.sleep(0.4)
    attempt = node.job(DECOYS[decoy])
    assert attempt["checkpoint"] == "cannot tell"
    assert attempt["hours"]["lost_unconfirmed"] == attempt["hours"]["lost"] > 0


def test_a_job_that_only_prints_saved_nothing(node):
    attempt = node.job("for n in range(2000): print('step', n)")
    assert attempt["checkpoint"] == "none saved"
    assert attempt["hours"]["lost_unsaved"] == attempt["hours"]["lost"] > 0
    assert attempt["hours"]["lost_unconfirmed"] == 0


@pytest.mark.parametrize("user", ["daemon", "root"])
def test_a_neighbours_checkpoint_in_the_same_folder_is_not_the_jobs(node, user):
    script = "for n in range(12): sleep(0.3); save(f'ckpt/{n}.pt')"
    busy = "for n in range(20): sleep(0.1); write('results.bin', bytes(400_000))"
    attempt = node.job(busy, meanwhile=lambda: node.spawn(script, 2, user=pwd.getpwnam(user)))
    assert attempt["checkpoint"] == "cannot tell"


def test_its_own_is_seen_beside_a_neighbours(node):
    script = "for n in range(12): sleep(0.3); save(f'theirs-{n}.pt')"
    attempt = node.job("save('mine.pt', 0.2)", meanwhile=lambda: node.spawn(script, 2))
    assert (attempt["checkpoint"], attempt["checkpoints"]) == ("seen", 1)


def test_weights_written_before_any_gpu_worked_hold_none_of_its_work(node):
    assert node.job("save('initial.pt')", util=0)["checkpoints"] == 0


def test_saves_are_timed_and_outlast_their_files(node):
    attempt = node.job("for n in range(2): save('last.pt', 1); sleep(2.1)\nos.remove('last.pt')")
    assert attempt["checkpoints"] == 2
    assert attempt["saving_seconds"] == pytest.approx(2, abs=0.4)


def test_a_user_can_name_the_file_or_the_folder(node):
    comment = "it's mine gpueff-checkpoint=state/*.json gpueff-mail=no"
    attempt = node.job("write('state/1.json', b'{}')", SLURM_JOB_COMMENT=comment)
    assert (attempt["checkpoint_source"], attempt["mail"]) == ("option", "no")


def test_a_site_can_add_a_rule(node):
    with (node.folder / "config.toml").open("a") as file:
        file.write('[[signals]]\nname = "OpenMM"\nfile = "*.chk"\nstarts = "OpenMM"\n')
    assert node.job("write('a.chk', b'OpenMM' + bytes(90000))")["checkpoint_source"] == "OpenMM"


def test_a_site_can_turn_it_off(node):
    with (node.folder / "config.toml").open("a") as file:
        file.write("watch = false\n")
    assert node.job("save('model.pt')")["checkpoint"] == "cannot tell"


def test_pipes_and_links_are_passed_over(node):
    script = """
os.mkfifo('last.ckpt'); os.close(os.open('last.ckpt', os.O_RDWR))
os.mkfifo('a.log'); pipe = os.open('a.log', os.O_RDWR)
os.symlink('/dev/zero', 'x'); os.rename('x', 'b.pt'); os.symlink('.', 'checkpoints')
sleep(1.2); save('model.pt')"""
    assert node.job(script)["checkpoints"] == 1


def test_a_hung_file_system_costs_only_the_evidence(node):
    (node.folder / "far").mkdir()
    with hung(node.folder / "far"):
        attempt = node.job("sleep(2)", SPANK_GPUEFF_CHECKPOINT=f"{node.folder}/far/x/")
    assert attempt["checkpoint"] == "cannot tell"
    assert attempt["factors"]["coverage"] > 0.7


def test_no_name_or_content_of_a_file_is_stored(node):
    node.job("print('gpueff: ready'); print('hunter2'); save('secret-project/hunter2.pt')")
    stored = b"".join(path.read_bytes() for path in node.folder.glob("**/*.db*"))
    assert b"torch.save" in stored
    assert b"hunter2" not in stored
    assert b"secret-project" not in stored
