"""A kernel is one class. Nothing else is edited to fit, save, load, export or document it."""

from dataclasses import dataclass

import numpy as np
import pytest
from certificate_kinds import rows
from click.testing import CliRunner
from exported import served

import certify
from certify.cli import jobs
from certify.scoring import kernels
from certify.scoring.roundoff import roundoff, squared_norms, underflow


@dataclass(frozen=True)
class Growth(kernels.Kernel):
    name = "growth"
    aliases = ("exp",)
    parameters = ("gamma",)
    maps = ("nystroem",)
    tried = (1.0,)

    gamma: float

    @classmethod
    def read(cls, fields):
        return cls(fields.positive("gamma"))

    @classmethod
    def sizes(cls, rows, norm):
        return squared_norms(rows)

    @property
    def formula(self):
        return f"exp({self.gamma:.6g}·⟨x,y⟩)"

    def enclose(self, rows, anchors):
        products, error = kernels.inner_products(rows, kernels.scaled(anchors, self.gamma))
        relative = np.expm1(error + roundoff(products, kernels.EXP_OPERATIONS))
        return kernels.KernelValues(
            np.exp(products), relative, underflow(products) * (2 + relative)
        )

    def of_products(self, products, squares, others):
        return np.exp(self.gamma * products)

    def nodes(self, graph, rows, anchors):
        columns = graph.op("Transpose", graph.anchors(anchors, self.gamma))
        return graph.op("Exp", graph.op("MatMul", rows, columns))


@pytest.fixture(autouse=True)
def registered():
    kernels.register(Growth)
    yield
    del kernels.KERNELS["growth"]


SUPPORT, LEGACY, NEW = rows(10, 1, 0, 6), rows(900, 2), rows(100, 3, 0, 6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"map": "nystroem", "features": 30}])
def test_it_is_fitted_saved_loaded_checked_and_exported(options, tmp_path):
    fitted = certify.fit(SUPPORT, LEGACY, new=NEW, kernel="EXP", min_retention=0.95, **options)
    fitted.save(tmp_path / "model.npz")
    model = certify.load(tmp_path / "model.npz")
    assert model.digest == fitted.digest
    assert model.corrector.space.kernel.gamma == pytest.approx(1 / 8, rel=0.25)
    assert certify.check(model, episodes=20).recall.lower > 0.8
    pytest.importorskip("onnxruntime")
    certify.export(model, tmp_path / "patch.onnx")
    fresh = np.concatenate([NEW, rows(100, 4)]).astype(np.float32)
    np.testing.assert_allclose(served(tmp_path / "patch.onnx", fresh)[1], model.score(fresh))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_auto_tries_it_and_the_help_names_it():
    tried = certify.fit(SUPPORT, LEGACY).provenance.record.candidates
    assert "growth" in {candidate.name for candidate in tried}
    assert "growth" in CliRunner().invoke(jobs.fit, ["--help"]).output
