"""A ready W&B dashboard for a project's runs."""

from typing import Any

from css_wsss.errors import UserError


def build_workspace(entity: str, project: str) -> Any:
    """The layout, not yet saved. Nothing is sent until its `save()`."""
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as layout
    except ImportError as error:
        raise UserError("This needs the package wandb-workspaces. Install it with pip.") from error

    def curves(*names: str) -> list[Any]:
        return [panels.LinePlot(title=name, x="step", y=[name]) for name in names]

    sections = {
        "Scores": [
            panels.BarPlot(title=name, metrics=[f"final/{name}"])
            for name in ("val/miou", "test/miou", "test/biou", "test/hd95", "val/mean_label_f1")
        ],
        "Validation": curves("val/miou", "val/dice", "val/mean_label_f1"),
        "Training": curves(
            "train/loss",
            "train/label_loss",
            "train/consistency_loss",
            "train/dense_loss",
            "train/orthogonality_loss",
            "lr",
        ),
        "Classes": [panels.WeavePanelSummaryTable(table_name=f"{split}/by_class") for split in ("val", "test")],
        "Masks": [panels.MediaBrowser(media_keys=["examples"])],
    }
    return layout.Workspace(
        entity=entity,
        project=project,
        name="css-wsss",
        sections=[layout.Section(name=name, panels=members, is_open=True) for name, members in sections.items()],
    )
